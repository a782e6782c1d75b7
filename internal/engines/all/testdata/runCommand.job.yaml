parameters:
  image: registry.example.com/tools:1
  command: [sh, -c, "true"]
