schema_version: 1
id: EP-2026-12-25-record-529573c3
change: CHG-20261225-163335-529573c3
at: '2026-12-25T16:33:35.687Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-163335-529573c3.yaml
  sha256: d3392523a11d84dd908f4de800353978bb6e3af315911930f3fe93cd54e489c1
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
