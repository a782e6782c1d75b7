# Keys as in version 9.2.4 of the chart nextcloud at https://nextcloud.github.io/helm.
# Add spec.chart to tie the entry to that repository or to your mirror.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: nextcloud
spec:
  integrations:
    ingress:
      values:
        ingress:
          enabled: true
        nextcloud:
          host: ${host}
    certManager:
      values:
        ingress:
          annotations:
            # Asks cert-manager's default issuer.
            kubernetes.io/tls-acme: "true"
          tls:
            - secretName: ${release}-tls
              hosts: ["${host}"]
        phpClientHttpsFix:
          enabled: true
    # An ExternalSecret of the tenant's must fill the keys nextcloud-username and nextcloud-password.
    externalSecrets:
      values:
        nextcloud:
          existingSecret:
            enabled: true
            secretName: ${release}-admin
