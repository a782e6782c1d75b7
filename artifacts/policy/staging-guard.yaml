# A restore in place stages its volumes in a namespace of its own, so the controller may create and delete namespaces.
# RBAC can't limit a right to a prefix of names. This does, and binds no other account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vworkspace-staging-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE, DELETE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:vworkspace-system:vworkspace-controller'
  validations:
    - expression: "(object != null ? object : oldObject).metadata.name.startsWith('vworkspace-staging-')"
      reason: Forbidden
      message: the vWorkspace controller may create and delete only namespaces named vworkspace-staging-*
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vworkspace-staging-guard
spec:
  policyName: vworkspace-staging-guard
  validationActions: [Deny]
