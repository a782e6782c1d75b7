# The operator's own objects, and the Job of its running Operation. No image is ever pulled, and no Service answers.
apiVersion: batch/v1
kind: Job
metadata:
  name: running
  namespace: team
  ownerReferences: [{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, name: running, uid: "$UID"}]
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: none, imagePullPolicy: Never}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vworkspace-operator, namespace: default}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: vworkspace-operator}}
  template:
    metadata: {labels: {app.kubernetes.io/name: vworkspace-operator, control-plane: controller-manager}}
    spec: {containers: [{name: manager, image: none, imagePullPolicy: Never}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: vworkspace-operator-validating-webhook}
webhooks:
  - name: vapplicationinstance.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {namespace: default, name: none, path: /validate-apps-vworkspace-io-v1alpha1-applicationinstance}}
    rules: [{apiGroups: [apps.vworkspace.io], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [applicationinstances]}]
