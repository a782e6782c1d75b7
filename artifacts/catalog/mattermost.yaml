# Keys as in version 6.6.96 of the chart mattermost-team-edition at https://helm.mattermost.com.
# Add spec.chart to tie the entry to that repository or to your mirror.
# The chart can't take its database's address from an existing Secret, so externalSecrets has no fragment.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: mattermost
spec:
  integrations:
    ingress:
      values:
        ingress:
          enabled: true
          hosts: ["${host}"]
    # With ingress.tls set, the chart itself asks cert-manager's default issuer.
    certManager:
      values:
        ingress:
          tls:
            - secretName: ${release}-tls
              hosts: ["${host}"]
        config:
          MM_SERVICESETTINGS_SITEURL: https://${host}
