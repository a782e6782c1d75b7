checkpoint:
  after: 723977c32960516760f1260e4f9b12c815efdcb4a6f793e16d0a89c449d826cf
  before: 7852e4288046ee699df13271bf7f3853fa58ffc23399301bac581f29a859b55c
  fromVersion: 1.0.0
  generation: 1
  undo: W3sicGF0aCI6WyJhZGRlZCJdLCJyZW1vdmUiOnRydWV9LHsicGF0aCI6WyJvZmYiXSwidmFsdWUiOmZhbHNlfSx7InBhdGgiOlsiYmlnIl0sInZhbHVlIjo5MDA3MTk5MjU0NzQwOTkzfSx7InBhdGgiOlsiZGIiLCJnb25lIl0sInZhbHVlIjp7IngiOjF9fSx7InBhdGgiOlsiZGIiLCJ1bnNldCJdfSx7InBhdGgiOlsiZW1wdHkiXSwidmFsdWUiOnt9fV0=
  unreachableSince: "2030-01-01T00:00:02Z"
children: {}
instance:
  generation: 2
  values: '{"added":{"a":1},"big":2,"db":{"unset":1},"empty":[],"off":true}'
  version: 2.0.0
outputs:
  fromVersion: 1.0.0
  toVersion: 2.0.0
parameters:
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
