checkpoint:
  after: 723977c32960516760f1260e4f9b12c815efdcb4a6f793e16d0a89c449d826cf
  before: 7852e4288046ee699df13271bf7f3853fa58ffc23399301bac581f29a859b55c
  failure: RolledBack. The instance is back at version 1.0.0 and Ready
  fromVersion: 1.0.0
  generation: 1
  ready: true
  rollback:
    cause: RolledBack
    outcome: Failed
    reason: HelmUpgradeFailed
    since: "2030-01-01T00:00:06Z"
  stage: Restoring
  undo: W3sicGF0aCI6WyJhZGRlZCJdLCJyZW1vdmUiOnRydWV9LHsicGF0aCI6WyJiaWciXSwidmFsdWUiOjkwMDcxOTkyNTQ3NDA5OTN9LHsicGF0aCI6WyJkYiIsImdvbmUiXSwidmFsdWUiOnsieCI6MX19LHsicGF0aCI6WyJkYiIsInVuc2V0Il19LHsicGF0aCI6WyJlbXB0eSJdLCJ2YWx1ZSI6e319LHsicGF0aCI6WyJvZmYiXSwidmFsdWUiOmZhbHNlfV0=
children:
  Backup: Succeeded
  Restore: Running
instance:
  generation: 3
  ready: true
  values: '{"big":9007199254740993,"db":{"gone":{"x":1},"unset":null},"empty":{},"off":false}'
  version: 1.0.0
outputs:
  backupOperation: up-454b01d97071
  fromVersion: 1.0.0
  restoreOperation: up-8eac28ec9f87
  toVersion: 2.0.0
parameters:
  onFailure: RollbackAndRestore
  targetVersion: 2.0.0
  valuesPatch:
    added:
      a: 1
    big: 2
    db:
      gone: null
      unset: 1
    empty: []
    "off": true
