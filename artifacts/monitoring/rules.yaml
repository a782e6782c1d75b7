# Alerts for the vWorkspace API server and its controller. docs/troubleshooting.md says what to do about each.
groups:
  - name: vworkspace-programs
    rules:
      - alert: VWorkspaceAPIServerDown
        expr: absent(vworkspace_admission_refusals_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No vWorkspace API server reports metrics. While it is down, no namespace can finish deleting.
      - alert: VWorkspaceControllerDown
        expr: absent(vworkspace_operations_finished_total)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No vWorkspace controller is the leader. Nothing is installed, and no Operation starts.
      - alert: VWorkspaceAPIErrors
        expr: |
          sum(rate(apiserver_request_total{group=~"(apps|ops).vworkspace.io", code=~"5.."}[5m]))
            / sum(rate(apiserver_request_total{group=~"(apps|ops).vworkspace.io"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of requests to the vWorkspace API fail.
      - alert: VWorkspaceStoreNearlyFull
        expr: max(vworkspace_store_used_bytes / vworkspace_store_quota_bytes) > 0.8
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The embedded store holds more than 80% of its quota.
      # A server that has taken none reports the time 0. One with an external etcd reports nothing.
      - alert: VWorkspaceStoreSnapshotOld
        expr: time() - max(vworkspace_store_last_snapshot_timestamp_seconds) > 2 * max(vworkspace_store_snapshot_interval_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The newest snapshot of the embedded store is missing, or more than two intervals old. The server's log says why.
  - name: vworkspace-applications
    rules:
      - alert: VWorkspaceReleaseWithoutInstance
        expr: max by (namespace, name) (vworkspace_release_without_instance)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: HelmRelease {{ $labels.namespace }}/{{ $labels.name }} has lost its ApplicationInstance, so nothing backs it up. The store may be empty.
      - alert: VWorkspaceInstanceDown
        expr: max by (namespace, name) (vworkspace_instance_health{health="Down"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: ApplicationInstance {{ $labels.namespace }}/{{ $labels.name }} is down. Its condition Degraded names the workload and the cause.
      - alert: VWorkspaceInstanceHeldDown
        expr: max by (namespace, name) (vworkspace_instance_held) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: An Operation has held ApplicationInstance {{ $labels.namespace }}/{{ $labels.name }} down for 15 minutes.
      # The state is left out, so that going back and forth between two bad ones doesn't restart the wait.
      - alert: VWorkspaceInstanceNotReady
        expr: max by (namespace, name) (vworkspace_instance_state{state!~"Ready|Suspended|Stopped"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: ApplicationInstance {{ $labels.namespace }}/{{ $labels.name }} has not been healthy for 30 minutes.
      - alert: VWorkspaceBackupOld
        expr: |
          time() - max by (namespace, name) (vworkspace_instance_last_backup_timestamp_seconds > 0) > 36 * 3600
            unless on (namespace, name) vworkspace_instance_state{state="Stopped"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The last good backup of {{ $labels.namespace }}/{{ $labels.name }} is more than 36 hours old.
      - alert: VWorkspaceBackupMissing
        expr: |
          max by (namespace, name) (vworkspace_instance_last_backup_timestamp_seconds) == 0
            unless on (namespace, name) vworkspace_instance_state{state="Stopped"}
        for: 36h
        labels: {severity: warning}
        annotations:
          summary: ApplicationInstance {{ $labels.namespace }}/{{ $labels.name }} allows backups, and has no good one.
      # An instance that is younger than its objective has no data that is older.
      - alert: VWorkspaceInstanceUnprotected
        expr: |
          max by (namespace, name) (vworkspace_instance_protected{reason!="AwaitingFirstBackup"}) == 0
            unless on (namespace, name) vworkspace_instance_state{state="Stopped"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: ApplicationInstance {{ $labels.namespace }}/{{ $labels.name }} misses its recovery point objective.
      # The second half is for a schedule that reports nothing wrong, and yet doesn't tick.
      - alert: VWorkspaceScheduleNotBackingUp
        expr: |
          max by (namespace, name, target) (vworkspace_schedule_state{type="Backup", state!~"Scheduled|Suspended|TargetStopped|TrimFailing"})
            or max by (namespace, name, target) (vworkspace_schedule_overdue_timestamp_seconds{type="Backup"}) < time()
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: OperationSchedule {{ $labels.namespace }}/{{ $labels.name }} is not producing backups of {{ $labels.target }}.
      - alert: VWorkspaceOperationFailed
        expr: sum by (type, engine) (increase(vworkspace_operations_finished_total{result="Failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An Operation of type {{ $labels.type }} on engine {{ $labels.engine }} has failed in the last 30 minutes.
      - alert: VWorkspaceOperationWaiting
        expr: |
          max by (namespace, name) (vworkspace_operation_waiting{
            reason!~"AwaitingApproval|OutsideMaintenanceWindow|TargetStopped|FleetBusy|FleetPaused|EngineBusy"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Operation {{ $labels.namespace }}/{{ $labels.name }} has waited for an hour, and not for an approval, a window, its turn or a stopped instance.
      - alert: VWorkspaceFleetOperationHalted
        expr: max by (name) (vworkspace_fleet_operation_phase{phase="Halted"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: FleetOperation {{ $labels.name }} has halted, because more instances have failed than its maxFailures allows.
