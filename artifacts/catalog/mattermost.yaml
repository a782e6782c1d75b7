# Keys as in version 6.6.96 of the chart mattermost-team-edition at https://helm.mattermost.com.
# Hooks need spec.chart. If you install from a mirror, put its address there.
# The chart can't take its database's address from an existing Secret, so externalSecrets has no fragment.
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata:
  name: mattermost
spec:
  chart:
    url: https://helm.mattermost.com
    name: mattermost-team-edition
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
  # Mattermost has no maintenance mode, and its manual says to stop it for a clean backup: that is quiesce.mode Stop.
  # These hooks keep the chart's own MySQL from changing meanwhile. With externalDB they find no Pod, and don't run.
  hooks:
    beforeBackup:
      - name: lock-mysql
        # Only the MySQL subchart gives its Pod these labels.
        podSelector: &mysql {matchExpressions: [{key: app, operator: Exists}, {key: release, operator: Exists}]}
        command:
          - sh
          - -ec
          # The lock lasts as long as its session. A named lock tells that it is held, and by which session.
          - |
            export MYSQL_PWD="$MYSQL_ROOT_PASSWORD"
            held() { [ "$(mysql -uroot -Nse "SELECT IS_USED_LOCK('vworkspace_backup') > 0")" = 1 ]; }
            if held; then exit 0; fi
            nohup mysql -uroot --skip-reconnect -e "SET lock_wait_timeout = 30; FLUSH TABLES WITH READ LOCK;
              DO GET_LOCK('vworkspace_backup', 0); DO SLEEP(86400)" </dev/null >/dev/null 2>&1 &
            for second in $(seq 35); do sleep 1; if held; then exit 0; fi; done
            kill $!
            exit 1
    afterBackup:
      - name: unlock-mysql
        podSelector: *mysql
        command:
          - sh
          - -ec
          - |
            export MYSQL_PWD="$MYSQL_ROOT_PASSWORD"
            session=$(mysql -uroot -Nse "SELECT IFNULL(IS_USED_LOCK('vworkspace_backup'), 0)")
            [ "$session" = 0 ] || mysql -uroot -e "KILL $session"
