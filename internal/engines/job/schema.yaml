type: object
required: [image]
properties:
  image:
    type: string
    description: The container image to run. Pull credentials come from the ServiceAccount.
    minLength: 1
    maxLength: 1024
    pattern: '^\S+$'
  command:
    type: array
    description: The program and its first arguments, in place of the image's entrypoint. No shell runs it, and $(NAME) is not expanded.
    maxItems: 256
    items: {type: string}
  args:
    type: array
    description: Further arguments, in place of the image's own. They reach the program exactly as written.
    maxItems: 256
    items: {type: string}
  env:
    type: array
    description: Environment variables, each with a value or a valueFrom. Naming a Secret needs the right to get it.
    maxItems: 256
    items:
      type: object
      required: [name]
      properties:
        name: {type: string, description: The variable's name.}
        value: {type: string, description: 'The value, as text.'}
        valueFrom:
          type: object
          description: Where the value comes from. Exactly one source is set.
          properties:
            secretKeyRef:
              type: object
              description: A key of a Secret in this namespace.
              required: [name, key]
              properties:
                name: {type: string, description: The Secret's name.}
                key: {type: string, description: The key that holds the value.}
                optional: {type: boolean, description: Whether the Secret or its key may be missing.}
            configMapKeyRef:
              type: object
              description: A key of a ConfigMap in this namespace.
              required: [name, key]
              properties:
                name: {type: string, description: The ConfigMap's name.}
                key: {type: string, description: The key that holds the value.}
                optional: {type: boolean, description: Whether the ConfigMap or its key may be missing.}
  envFrom:
    type: array
    description: Secrets and ConfigMaps whose keys all become environment variables. Naming a Secret needs the right to get it.
    maxItems: 32
    items:
      type: object
      properties:
        prefix: {type: string, description: Text to put before each key.}
        secretRef:
          type: object
          description: A Secret in this namespace.
          required: [name]
          properties:
            name: {type: string, description: The Secret's name.}
            optional: {type: boolean, description: Whether the Secret may be missing.}
        configMapRef:
          type: object
          description: A ConfigMap in this namespace.
          required: [name]
          properties:
            name: {type: string, description: The ConfigMap's name.}
            optional: {type: boolean, description: Whether the ConfigMap may be missing.}
  mounts:
    type: array
    description: Volumes to mount, each exactly one of secret, configMap and pvc. Naming a Secret needs the right to get it.
    maxItems: 32
    items:
      type: object
      required: [path]
      properties:
        secret: {type: string, description: The name of a Secret in this namespace.}
        configMap: {type: string, description: The name of a ConfigMap in this namespace.}
        pvc: {type: string, description: The name of a PersistentVolumeClaim in this namespace.}
        path: {type: string, description: The absolute path to mount it at., maxLength: 1024}
        readOnly: {type: boolean, description: Whether to mount a claim read-only. Defaults to false.}
  resources:
    type: object
    description: The container's requests and limits, for cpu, memory and ephemeral-storage.
    properties:
      requests:
        type: object
        description: What the container is sure to get.
        properties: &resources
          cpu: &quantity
            type: [string, number]
            description: A quantity, such as 500m, 2 or 256Mi.
            pattern: '^[0-9]{1,18}(\.[0-9]{1,9})?(m|[kMGTP]|[KMGTP]i)?$'
            minimum: 0
            maximum: 1000000000000000
          memory: *quantity
          ephemeral-storage: *quantity
      limits:
        type: object
        description: What the container may use at most.
        properties: *resources
  serviceAccountName:
    type: string
    description: The ServiceAccount to run as, which needs the right to impersonate it. Defaults to vworkspace-operation-runner, without a token.
  backoffLimit:
    type: integer
    description: How many times a failed command is run again. Defaults to 0.
    minimum: 0
    maximum: 100
  activeDeadlineSeconds:
    type: integer
    description: The seconds after which the Job fails, retries included. The Operation's timeout applies too.
    minimum: 1
    maximum: 2147483647
