schema_version: 1
id: EP-2026-12-25-record-0d81f531
change: CHG-20261225-172104-0d81f531
at: '2026-12-25T17:21:04.527Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-172104-0d81f531.yaml
  sha256: b5577382f442a3a939e40101ff6f38a8298cc37d2fe8ead98a7994a98a377b4c
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
