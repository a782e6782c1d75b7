# The annotation ops.vworkspace.io/recovers hands a namespace the backups of a former one, with their Secrets.
# Many tenants may create or annotate namespaces, so this keeps it to those who can read such Secrets anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vworkspace-recovers-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: sets-recovers
      expression: >-
        object.metadata.?annotations[?'ops.vworkspace.io/recovers'].orValue('') != '' &&
        (oldObject == null ||
        oldObject.metadata.?annotations[?'ops.vworkspace.io/recovers'].orValue('') != object.metadata.annotations['ops.vworkspace.io/recovers'])
  validations:
    - expression: >-
        authorizer.group('ops.vworkspace.io').resource('operations').subresource('restore').check('create').allowed() &&
        authorizer.group('').resource('secrets').check('list').allowed()
      reason: Forbidden
      message: >-
        setting the annotation ops.vworkspace.io/recovers needs create on operations/restore and list on secrets,
        both in all namespaces; ask the cluster's administrator
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vworkspace-recovers-guard
spec:
  policyName: vworkspace-recovers-guard
  validationActions: [Deny]
