# Keys as in version 0.43.1 of the chart vaultwarden at https://guerzon.github.io/vaultwarden.
# Add spec.chart to tie the entry to that repository or to your mirror.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: vaultwarden
spec:
  integrations:
    ingress:
      values:
        domain: https://${host}
        ingress:
          enabled: true
          hostname: ${host}
    certManager:
      values:
        ingress:
          tls: true
          tlsSecret: ${release}-tls
          additionalAnnotations:
            # Asks cert-manager's default issuer.
            kubernetes.io/tls-acme: "true"
    # An ExternalSecret of the tenant's must fill this key.
    externalSecrets:
      values:
        adminToken:
          existingSecret: ${release}-admin
          existingSecretKey: admin-token
