# Status writes don't pass through it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: baseline}
webhooks:
  - name: validate.baseline.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://{{.Address}}/validate", caBundle: {{.CA}}}
    rules:
      - apiGroups: [apps.baseline.test, ops.baseline.test]
        apiVersions: [v1alpha1]
        resources: [applicationinstances, operations]
        operations: [CREATE, UPDATE]
