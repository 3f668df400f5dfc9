schema_version: 1
id: EP-2026-12-25-init-9751ef7b
change: CHG-20261225-140821-9751ef7b
at: '2026-12-25T14:08:21.471Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-140821-9751ef7b.yaml
  sha256: fd2c9d34f1184560f00ed53b545310fb53bb0a595d168009caf91f123af4e111
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
