schema_version: 1
id: EP-2026-12-25-record-4e975e75
change: CHG-20261225-171056-4e975e75
at: '2026-12-25T17:10:56.947Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-171056-4e975e75.yaml
  sha256: 780cd2284639298c9941e24fa4ed812461eae34bd6761af1b65e928a5fd60043
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
