# Keys as in version 9.2.4 of the chart nextcloud at https://nextcloud.github.io/helm.
# Hooks need spec.chart. If you install from a mirror, put its address there.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: nextcloud
spec:
  chart:
    url: https://nextcloud.github.io/helm
    name: nextcloud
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
  hooks:
    beforeBackup:
      - name: maintenance-on
        podSelector: &app {matchLabels: {app.kubernetes.io/component: app}}
        container: nextcloud
        command:
          - sh
          - -ec
          # occ must run as the web server's user, and the container is root unless its values say otherwise.
          - &occ |
            command="php /var/www/html/occ $1"
            if [ "$(id -u)" = 0 ]; then exec su -p -s /bin/sh -c "$command" www-data; fi
            exec $command
          - occ
          - maintenance:mode --on
      # The image's PHP looks at config.php only every 60 seconds, and takes writes until then.
      - name: let-php-notice
        podSelector: *app
        container: nextcloud
        command: [sleep, "65"]
        timeout: 2m
    afterBackup:
      - &off
        name: maintenance-off
        podSelector: *app
        container: nextcloud
        command: [sh, -ec, *occ, occ, "maintenance:mode --off"]
    afterRestore:
      # The backup was cut in maintenance mode, so it comes back in it.
      - *off
      # Sync clients then ask which side is right, and don't discard their newer files.
      - name: data-fingerprint
        podSelector: *app
        container: nextcloud
        command: [sh, -ec, *occ, occ, "maintenance:data-fingerprint"]
