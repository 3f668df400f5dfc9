schema_version: 1
id: EP-2026-12-25-record-f215e6cf
change: CHG-20261225-165419-f215e6cf
at: '2026-12-25T16:54:19.268Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-165419-f215e6cf.yaml
  sha256: d915650c876d436309e5ad7002e1e3699276e56debdcdec0d996ff4d3a746ac4
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
