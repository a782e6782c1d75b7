# Any image with a shell.
image: registry.test/shell:1
