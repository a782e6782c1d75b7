# A minimal definition for the stand-in. It checks no field: set VOLSYNC_CRDS to
# a folder that holds VolSync's own definitions to test against those.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicationsources.volsync.backube
spec:
  group: volsync.backube
  scope: Namespaced
  names:
    kind: ReplicationSource
    plural: replicationsources
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
