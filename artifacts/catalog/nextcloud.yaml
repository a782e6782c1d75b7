# Keys as in version 9.2.4 of the chart nextcloud at https://nextcloud.github.io/helm.
# To install from a mirror, put its address in spec.chart.url before you apply this. See docs/catalog.md.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: nextcloud
spec:
  chart:
    url: https://nextcloud.github.io/helm
    name: nextcloud
  install:
    version: 9.2.4
    capabilities: {backup: velero, restore: velero, upgrade: helm}
    deletionPolicy: KeepData
    generatedValues:
      # The password of the user admin.
      - nextcloud.password
      - postgresql.global.postgresql.auth.password
      - postgresql.global.postgresql.auth.postgresPassword
      # These subcharts are off. Whoever turns one on would otherwise get the password that the chart publishes.
      - redis.auth.password
      - mariadb.auth.password
      - collabora.collabora.password
  versions:
    # Nextcloud can't skip a major version. Each stop is the chart version from which on the chart has that major one.
    stops:
      - 2.2.0 # 19
      - 2.7.0 # 20
      - 2.8.0 # 21
      - 2.10.0 # 22
      - 2.13.1 # 23
      - 3.0.0 # 24
      - 3.3.0 # 25
      - 3.5.7 # 26; 3.5.4 has it too, but 3.5.6 goes back to 25
      - 3.5.14 # 27
      - 4.5.9 # 28
      - 4.6.7 # 29
      - 6.0.0 # 30
      - 7.0.0 # 31
      - 8.1.0 # 32
      - 9.0.0 # 33
      - 9.2.0 # 34
  values:
    defaults:
      persistence:
        enabled: true
        nextcloudData: {enabled: true}
      # The chart's own choice is SQLite, which Nextcloud advises only for trials.
      internalDatabase: {enabled: false}
      postgresql:
        enabled: true
        primary:
          persistence: {enabled: true}
          # The subchart's own preset limits the database to 192 MiB.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
      cronjob: {enabled: true}
      # The web server starts only after an installation or a migration, which the liveness probe would cut off after 40 seconds.
      startupProbe: {enabled: true, initialDelaySeconds: 10, failureThreshold: 180}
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
