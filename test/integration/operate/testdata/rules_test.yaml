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
      - {series: 'vworkspace_instance_state{namespace="n", name="stopped", state="Stopped"}', values: 1x70}
      - {series: 'vworkspace_instance_health{namespace="n", name="stopped", health="Stopped"}', values: 1x70}
      - {series: 'vworkspace_operation_waiting{namespace="n", name="of-stopped", reason="TargetStopped"}', values: 1x70}
      - {series: 'vworkspace_schedule_state{namespace="n", name="of-stopped", type="Backup", state="TargetStopped"}', values: 1x70}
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
      - {series: 'vworkspace_instance_last_backup_timestamp_seconds{namespace="n", name="stopped-never"}', values: 0x460}
      - {series: 'vworkspace_instance_last_backup_timestamp_seconds{namespace="n", name="stopped-once"}', values: 60x460}
      - {series: 'vworkspace_instance_state{namespace="n", name="stopped-never", state="Stopped"}', values: 1x460}
      - {series: 'vworkspace_instance_state{namespace="n", name="stopped-once", state="Stopped"}', values: 1x460}
      - {series: 'vworkspace_instance_state{namespace="n", name="once", state="Ready"}', values: 1x460}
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

  - name: applications that are down
    interval: 1m
    input_series:
      - {series: 'vworkspace_instance_health{namespace="n", name="dead", health="Down"}', values: 1x20 stale}
      - {series: 'vworkspace_instance_health{namespace="n", name="limping", health="Degraded"}', values: 1x30}
      - {series: 'vworkspace_instance_health{namespace="n", name="restarted", health="Down"}', values: _x2 1 stale}
      - {series: 'vworkspace_instance_held{namespace="n", name="hung"}', values: 1x30}
      - {series: 'vworkspace_instance_held{namespace="n", name="restored"}', values: 1x13 0x17}
    alert_rule_test:
      - {alertname: VWorkspaceInstanceDown, eval_time: 1m, exp_alerts: []}
      - alertname: VWorkspaceInstanceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n", name: dead}
            exp_annotations: {summary: ApplicationInstance n/dead is down. Its condition Degraded names the workload and the cause.}
      - {alertname: VWorkspaceInstanceDown, eval_time: 22m, exp_alerts: []}
      - {alertname: VWorkspaceInstanceHeldDown, eval_time: 14m, exp_alerts: []}
      - alertname: VWorkspaceInstanceHeldDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n", name: hung}
            exp_annotations: {summary: An Operation has held ApplicationInstance n/hung down for 15 minutes.}

  - name: schedules
    interval: 1m
    input_series:
      - {series: 'vworkspace_schedule_state{name="waiting", type="Backup", state="TickOverdue"}', values: 1x40}
      - {series: 'vworkspace_schedule_state{name="refused", type="Backup", state="OperationRefused"}', values: 1x40}
      - {series: 'vworkspace_schedule_state{name="failing", type="Backup", state="OperationFailed"}', values: 1x9 stale}
      - {series: 'vworkspace_schedule_state{name="failing", type="Backup", state="TickFailing"}', values: _x10 1x30}
      - {series: 'vworkspace_schedule_state{name="silent", type="Backup", state="Scheduled"}', values: 1x40}
      - {series: 'vworkspace_schedule_overdue_timestamp_seconds{name="silent", type="Backup"}', values: 600x40}
      - {series: 'vworkspace_schedule_state{name="fine", type="Backup", state="Scheduled"}', values: 1x40}
      - {series: 'vworkspace_schedule_overdue_timestamp_seconds{name="fine", type="Backup"}', values: 120+60x40}
      - {series: 'vworkspace_schedule_state{name="paused", type="Backup", state="Suspended"}', values: 1x40}
      - {series: 'vworkspace_schedule_state{name="command", type="RunCommand", state="OperationFailed"}', values: 1x40}
    promql_expr_test:
      - expr: &schedules 'count by (name) (ALERTS{alertname="VWorkspaceScheduleNotBackingUp", alertstate="firing"})'
        eval_time: 14m
        exp_samples: []
      - expr: *schedules
        eval_time: 15m
        exp_samples: [{labels: '{name="waiting"}', value: 1}, {labels: '{name="refused"}', value: 1}, {labels: '{name="failing"}', value: 1}]
      - expr: *schedules
        eval_time: 30m
        exp_samples:
          - {labels: '{name="waiting"}', value: 1}
          - {labels: '{name="refused"}', value: 1}
          - {labels: '{name="failing"}', value: 1}
          - {labels: '{name="silent"}', value: 1}

  - name: snapshots of the store stop, and resume
    interval: 1m
    input_series:
      - {series: vworkspace_store_snapshot_interval_seconds, values: 600x80}
      - {series: vworkspace_store_last_snapshot_timestamp_seconds, values: 0x9 600x9 1200x49 4200x10}
    promql_expr_test:
      - {expr: &snapshots 'count(ALERTS{alertname="VWorkspaceStoreSnapshotOld", alertstate="firing"})', eval_time: 55m, exp_samples: []}
      - {expr: *snapshots, eval_time: 56m, exp_samples: [{labels: '{}', value: 1}]}
      - {expr: *snapshots, eval_time: 71m, exp_samples: []}

  - name: no snapshot of the store is ever taken
    interval: 1m
    input_series:
      - {series: vworkspace_store_snapshot_interval_seconds, values: 600x60}
      - {series: vworkspace_store_last_snapshot_timestamp_seconds, values: 0x60}
    promql_expr_test:
      - {expr: *snapshots, eval_time: 40m, exp_samples: [{labels: '{}', value: 1}]}

  - name: a release has lost its instance, beside one whose instance is applied again in time
    interval: 1m
    input_series:
      - {series: 'vworkspace_release_without_instance{namespace="n", name="lost", application_instance="a"}', values: 1x30}
      - {series: 'vworkspace_release_without_instance{namespace="n", name="applied", application_instance="b"}', values: 1x10 stale}
    promql_expr_test:
      - expr: &releases 'count by (namespace, name) (ALERTS{alertname="VWorkspaceReleaseWithoutInstance", alertstate="firing"})'
        eval_time: 14m
        exp_samples: []
      - {expr: *releases, eval_time: 20m, exp_samples: [{labels: '{namespace="n", name="lost"}', value: 1}]}
      # Nor is there an embedded store here.
      - {expr: *snapshots, eval_time: 30m, exp_samples: []}

  - name: instances miss their objective, and a roll-out halts
    interval: 1m
    input_series:
      - {series: 'vworkspace_instance_protected{namespace="n", name="lapsed", reason="RestorePointTooOld"}', values: 0x10 stale}
      - {series: 'vworkspace_instance_protected{namespace="n", name="lapsed", reason="NoRestorePoint"}', values: _x10 0x60}
      - {series: 'vworkspace_instance_protected{namespace="n", name="fresh", reason="ObjectiveMet"}', values: 1x70}
      - {series: 'vworkspace_instance_protected{namespace="n", name="new", reason="AwaitingFirstBackup"}', values: 0x70}
      - {series: 'vworkspace_instance_protected{namespace="n", name="stopped", reason="RestorePointTooOld"}', values: 0x70}
      - {series: 'vworkspace_instance_state{namespace="n", name="stopped", state="Stopped"}', values: 1x70}
      - {series: 'vworkspace_fleet_operation_phase{name="fix", phase="Halted", stage="canary"}', values: _x15 1x10 stale}
      - {series: 'vworkspace_fleet_operation_phase{name="nightly", phase="Running", stage="rest"}', values: 1x70}
      - {series: 'vworkspace_operation_waiting{namespace="n", name="paused", reason="FleetPaused"}', values: 1x70}
      - {series: 'vworkspace_operation_waiting{namespace="n", name="without-slot", reason="FleetBusy"}', values: 1x70}
      - {series: 'vworkspace_operation_waiting{namespace="n", name="without-turn", reason="EngineBusy"}', values: 1x70}
    promql_expr_test:
      - {expr: &named 'count by (alertname, name) (ALERTS{alertstate="firing", name!=""})', eval_time: 14m, exp_samples: []}
      - expr: *named
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VWorkspaceInstanceUnprotected", name="lapsed"}', value: 1}
          - {labels: '{alertname="VWorkspaceFleetOperationHalted", name="fix"}', value: 1}
      - {expr: *named, eval_time: 65m, exp_samples: [{labels: '{alertname="VWorkspaceInstanceUnprotected", name="lapsed"}', value: 1}]}
