# Flux's role flux-edit gives everyone with edit or admin in a namespace every write on Flux's kinds there.
# With that, a tenant could pass the catalog, or have Helm run as another account.
#
# This keeps an instance's Flux objects to those who hold the right for the write in all namespaces, as Flux, our
# controller, the garbage collector, the namespace controller, Velero and administrators do. It names no account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vworkspace-flux-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [helm.toolkit.fluxcd.io]
        apiVersions: ["*"]
        resources: [helmreleases, helmreleases/status]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [source.toolkit.fluxcd.io]
        apiVersions: ["*"]
        resources: [ocirepositories, ocirepositories/status, helmrepositories, helmrepositories/status, helmcharts, helmcharts/status]
        operations: [CREATE, UPDATE, DELETE]
  variables:
    # Before or after the write, so that the label can be neither removed nor added.
    - name: labelled
      expression: >-
        [object, oldObject].exists(o, o != null && has(o.metadata.labels) &&
          'app.vworkspace.io/application-instance' in o.metadata.labels)
    # helm-controller makes a release's HelmChart under the name NAMESPACE-RELEASE, without our label, and takes over one that exists.
    - name: generatedChart
      expression: >-
        request.resource.resource == 'helmcharts' &&
        (object != null ? object : oldObject).metadata.name.startsWith(request.namespace + '-') &&
        namespaceObject != null && has(namespaceObject.metadata.labels) &&
        'managed-by' in namespaceObject.metadata.labels && namespaceObject.metadata.labels['managed-by'] == 'vworkspace'
    - name: verbs
      expression: >-
        {'CREATE': ['create'], 'UPDATE': ['patch', 'update'], 'DELETE': ['delete', 'deletecollection']}[request.operation]
    - name: allowedEverywhere
      expression: >-
        variables.verbs.exists(verb, authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(has(request.subResource) ? request.subResource : '').check(verb).allowed())
  validations:
    - expression: "!(variables.labelled || variables.generatedChart) || variables.allowedEverywhere"
      reason: Forbidden
      message: >-
        only Flux, vWorkspace and cluster administrators may write the Flux objects of an ApplicationInstance; change the instance
        instead: its spec, spec.suspend to pause it, or its annotation apps.vworkspace.io/retry to try again
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vworkspace-flux-guard
spec:
  policyName: vworkspace-flux-guard
  validationActions: [Deny]
