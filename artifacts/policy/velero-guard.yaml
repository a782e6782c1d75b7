# When a namespace is deleted during a restore, Velero waits for it to go and then creates it again, with the data.
#
# The controller then puts a ConfigMap into Velero's namespace that names the deleted one, and that goes with the
# Velero Restore. While it exists, the accounts of Velero's namespace can't create that namespace. Everyone else can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vworkspace-velero-guard
spec:
  # A fault in this policy must not keep namespaces from being created.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE]
  validations:
    - expression: >-
        params.metadata.labels['ops.vworkspace.io/deleted-namespace'] != object.metadata.name ||
        !request.userInfo.username.startsWith('system:serviceaccount:' + params.metadata.namespace + ':')
      reason: Forbidden
      message: the namespace was deleted during a restore, and stays deleted
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vworkspace-velero-guard
spec:
  policyName: vworkspace-velero-guard
  validationActions: [Deny]
  paramRef:
    namespace: velero
    selector:
      matchExpressions:
        - {key: ops.vworkspace.io/deleted-namespace, operator: Exists}
    parameterNotFoundAction: Allow
