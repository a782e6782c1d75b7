# Each case gives the alerts that fire, through the ALERTS series, so a silent alert is checked too.
rule_files: [../../../../artifacts/monitoring/rules.yaml]
evaluation_interval: 1m
tests:
  - name: both programs go away
    interval: 1m
    input_series:
      - {series: 'vworkspace_admission_refusals_total{rule="unique"}', values: 0x10 stale}
      - {series: 'vworkspace_operations_finished_total{result="Succeeded"}', values: 0x10 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, namespace, name, type) (ALERTS{alertstate="firing"})', eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="VWorkspaceAPIServerDown"}', value: 1}
          - {labels: '{alertname="VWorkspaceControllerDown"}', value: 1}

  - name: an hour of trouble, beside objects that are fine
    interval: 1m
    input_series:
      - {series: 'vworkspace_admission_refusals_total{rule="unique"}', values: 0x70}
      - {series: 'vworkspace_operations_finished_total{type="Backup", engine="velero", result="Failed"}', values: 0x50 1x20}
      - {series: 'vworkspace_operations_finished_total{type="Upgrade", engine="helm", result="Succeeded"}', values: 0+1x70}
      - {series: 'apiserver_request_total{group="ops.vworkspace.io", code="200"}', values: 0+100x70}
      - {series: 'apiserver_request_total{group="ops.vworkspace.io", code="500"}', values: 0+1x30 50+20x40}
      - {series: 'apiserver_request_total{group="apps", code="500"}', values: 0+900x70}
      - {series: vworkspace_store_quota_bytes, values: 100x70}
      - {series: vworkspace_store_used_bytes, values: 70x30 90x40}
      - {series: 'vworkspace_instance_state{namespace="n", name="flapping", state="Failed"}', values: 1x40 stale}
      - {series: 'vworkspace_instance_state{namespace="n", name="flapping", state="Reconciling"}', values: _x40 1x30}
      - {series: 'vworkspace_instance_state{namespace="n", name="ready", state="Ready"}', values: 1x70}
      - {series: 'vworkspace_instance_state{namespace="n", name="paused", state="Suspended"}', values: 1x70}
      - {series: 'vworkspace_operation_waiting{namespace="n", name="stuck", reason="DependencyMissing"}', values: 1x70}
      - {series: 'vworkspace_operation_waiting{namespace="n", name="polite", reason="AwaitingApproval"}', values: 1x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="VWorkspaceAPIErrors"}', value: 1}
          - {labels: '{alertname="VWorkspaceStoreNearlyFull"}', value: 1}
          - {labels: '{alertname="VWorkspaceOperationFailed", type="Backup"}', value: 1}
          - {labels: '{alertname="VWorkspaceInstanceNotReady", namespace="n", name="flapping"}', value: 1}
          - {labels: '{alertname="VWorkspaceOperationWaiting", namespace="n", name="stuck"}', value: 1}

  - name: backups
    interval: 5m
    input_series:
      - {series: 'vworkspace_instance_last_backup_timestamp_seconds{namespace="n", name="never"}', values: 0x460}
      - {series: 'vworkspace_instance_last_backup_timestamp_seconds{namespace="n", name="once"}', values: 60x460}
      - {series: 'vworkspace_instance_last_backup_timestamp_seconds{namespace="n", name="daily"}', values: 60x288 86460x172}
    alert_rule_test:
      - {alertname: VWorkspaceBackupOld, eval_time: 35h, exp_alerts: []}
      - {alertname: VWorkspaceBackupMissing, eval_time: 35h, exp_alerts: []}
      - alertname: VWorkspaceBackupOld
        eval_time: 37h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", name: once}
            exp_annotations: {summary: The last good backup of n/once is more than 36 hours old.}
      - alertname: VWorkspaceBackupMissing
        eval_time: 37h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", name: never}
            exp_annotations: {summary: "ApplicationInstance n/never allows backups, and has no good one."}
