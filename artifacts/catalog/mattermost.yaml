# Keys as in version 6.6.96 of the chart mattermost-team-edition at https://helm.mattermost.com.
# To install from a mirror, put its address in spec.chart.url before you apply this. See docs/catalog.md.
# The chart can't take its database's address from an existing Secret, so externalSecrets has no fragment.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: mattermost
spec:
  chart:
    url: https://helm.mattermost.com
    name: mattermost-team-edition
  install:
    version: 6.6.96
    capabilities: {backup: velero, restore: velero, upgrade: helm}
    deletionPolicy: KeepData
    generatedValues:
      - config.PGPASSWORD
  values:
    defaults:
      # The chart has Mattermost 11, which runs only on PostgreSQL, but it brings only MySQL. So extraDeploy adds the database.
      mysql: {enabled: false}
      externalDB:
        enabled: true
        externalDriverType: postgres
        # The driver takes what this leaves out from the variables PGHOST and PGPASSWORD.
        externalConnectionString: mattermost@/mattermost?sslmode=disable&connect_timeout=10
      extraEnvVars:
        - name: RELEASE_NAME
          valueFrom: {fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/instance']"}}
        - name: PGHOST
          value: $(RELEASE_NAME)-postgresql
      # A second Pod couldn't mount the volumes from another node.
      deploymentStrategy: {type: Recreate}
      # The image's user must be able to write to them.
      securityContext: {fsGroup: 2000}
      extraDeploy:
        - apiVersion: v1
          kind: Service
          metadata:
            name: &database "{{ .Release.Name }}-postgresql"
          spec:
            selector: &databaseLabels {app: *database, release: "{{ .Release.Name }}"}
            ports: [{name: postgresql, port: 5432}]
        - apiVersion: apps/v1
          kind: StatefulSet
          metadata:
            name: *database
          spec:
            # None for an instance without that password, which has a database of its own. The leading 0 keeps this a number.
            replicas: 0{{ if .Values.config.PGPASSWORD }}1{{ end }}
            serviceName: *database
            selector: {matchLabels: *databaseLabels}
            template:
              metadata: {labels: *databaseLabels}
              spec:
                automountServiceAccountToken: false
                containers:
                  - name: postgresql
                    image: docker.io/library/postgres:17
                    env:
                      - {name: POSTGRES_USER, value: mattermost}
                      - {name: POSTGRES_DB, value: mattermost}
                      - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
                      - name: POSTGRES_PASSWORD
                        valueFrom:
                          secretKeyRef: {name: '{{ include "mattermost-team-edition.fullname" . }}-config', key: PGPASSWORD}
                    ports: [{name: postgresql, containerPort: 5432}]
                    # While the image sets the database up, that listens on a socket alone.
                    readinessProbe:
                      exec: {command: [pg_isready, --host=127.0.0.1, --username=mattermost]}
                      timeoutSeconds: 5
                    resources:
                      requests: {cpu: 100m, memory: 256Mi}
                    volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
            volumeClaimTemplates:
              - metadata: {name: data}
                spec:
                  accessModes: [ReadWriteOnce]
                  resources: {requests: {storage: 10Gi}}
  integrations:
    ingress:
      values:
        ingress:
          enabled: true
          hosts: ["${host}"]
        config:
          MM_SERVICESETTINGS_SITEURL: https://${host}
    # With ingress.tls set, the chart itself asks cert-manager's default issuer.
    certManager:
      values:
        ingress:
          tls:
            - secretName: ${release}-tls
              hosts: ["${host}"]
        config:
          MM_SERVICESETTINGS_SITEURL: https://${host}
  # Mattermost has no maintenance mode, and its manual says to stop it for a clean backup: that is quiesce.mode Stop.
  # These hooks put a dump of the PostgreSQL above into the backup, or keep the chart's own MySQL from changing meanwhile.
  # With a database elsewhere they find no Pod, and don't run.
  hooks:
    beforeBackup:
      - name: secure-database
        # Only the database's Pod has these labels.
        podSelector: &databasePod {matchExpressions: [{key: app, operator: Exists}, {key: release, operator: Exists}]}
        command:
          - sh
          - -ec
          # MySQL's lock lasts as long as its session. A named lock tells that it is held, and by which session.
          - |
            if [ -n "$PGDATA" ]; then
              pg_dump --username="$POSTGRES_USER" --format=custom --file="${PGDATA%/*}/backup.dump" "$POSTGRES_DB"
              exit 0
            fi
            export MYSQL_PWD="$MYSQL_ROOT_PASSWORD"
            held() { [ "$(mysql -uroot -Nse "SELECT IS_USED_LOCK('vworkspace_backup') > 0")" = 1 ]; }
            if held; then exit 0; fi
            nohup mysql -uroot --skip-reconnect -e "SET lock_wait_timeout = 30; FLUSH TABLES WITH READ LOCK;
              DO GET_LOCK('vworkspace_backup', 0); DO SLEEP(86400)" </dev/null >/dev/null 2>&1 &
            for second in $(seq 35); do sleep 1; if held; then exit 0; fi; done
            kill $!
            exit 1
        timeout: 4m
    afterBackup:
      - name: release-database
        podSelector: *databasePod
        command:
          - sh
          - -ec
          - |
            if [ -n "$PGDATA" ]; then exec rm -f "${PGDATA%/*}/backup.dump"; fi
            export MYSQL_PWD="$MYSQL_ROOT_PASSWORD"
            session=$(mysql -uroot -Nse "SELECT IFNULL(IS_USED_LOCK('vworkspace_backup'), 0)")
            [ "$session" = 0 ] || mysql -uroot -e "KILL $session"
