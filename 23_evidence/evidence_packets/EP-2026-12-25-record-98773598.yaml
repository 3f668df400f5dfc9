schema_version: 1
id: EP-2026-12-25-record-98773598
change: CHG-20261225-163006-98773598
at: '2026-12-25T16:30:06.210Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-163006-98773598.yaml
  sha256: c6474456262976405ad49d12ef8ea56ac71bcd16fe41388dff8b09ac2430a3e3
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
