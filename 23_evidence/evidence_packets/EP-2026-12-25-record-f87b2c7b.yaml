schema_version: 1
id: EP-2026-12-25-record-f87b2c7b
change: CHG-20261225-171545-f87b2c7b
at: '2026-12-25T17:15:45.158Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-171545-f87b2c7b.yaml
  sha256: 57b7227e5439725e7e8275c25a459606d5f4ee9e83677fb2ce9936eb92ee7876
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
