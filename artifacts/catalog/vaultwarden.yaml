# Keys as in version 0.43.1 of the chart vaultwarden at https://guerzon.github.io/vaultwarden.
# To install from a mirror, put its address in spec.chart.url before you apply this. See docs/catalog.md.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: vaultwarden
spec:
  chart:
    url: https://guerzon.github.io/vaultwarden
    name: vaultwarden
  install:
    version: 0.43.1
    capabilities: {backup: velero, restore: velero, upgrade: helm}
    deletionPolicy: KeepData
    generatedValues:
      # Opens the page /admin, where the first user is invited.
      - adminToken.value
  values:
    defaults:
      # The SQLite database, the keys and the attachments.
      storage:
        data: {name: data, size: 5Gi, accessMode: ReadWriteOnce}
      # Otherwise anyone who reaches the host could make an account.
      signupsAllowed: false
      # The chart gives every release's account one name, so a namespace could hold only one. The account has no rights.
      serviceAccount: {create: false}
      # The cluster's default class, where the chart names nginx.
      ingress: {class: ""}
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
  # Vaultwarden can't be paused. These hooks put a sound copy of its SQLite database into the backup, beside the live one.
  hooks:
    beforeBackup:
      - name: copy-sqlite
        podSelector: &app {matchLabels: {app.kubernetes.io/component: vaultwarden}}
        container: vaultwarden
        command:
          - sh
          - -ec
          # The command chooses the copy's name, and prints it in quotes.
          - |
            case "$DATABASE_URL" in mysql:* | postgres:* | postgresql:*) exit 0 ;; esac
            said=$(/vaultwarden backup)
            copy=${said#*\'}
            mv "${copy%\'*}" "${DATA_FOLDER:-/data}/db.backup.sqlite3"
            sync
        timeout: 3m
    afterBackup:
      - name: remove-copy
        podSelector: *app
        container: vaultwarden
        command: [sh, -ec, 'rm -f "${DATA_FOLDER:-/data}/db.backup.sqlite3"']
