schema_version: 1
id: EP-2026-12-25-record-72a21c26
change: CHG-20261225-170934-72a21c26
at: '2026-12-25T17:09:34.572Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-170934-72a21c26.yaml
  sha256: 72240c38ccad01f02e5276170a8e8f87a14045ed9931519c0104ba495a9e18c0
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
