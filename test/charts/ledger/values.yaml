# An image with PostgreSQL and a shell.
image: ""
