schema_version: 1
id: EP-2026-12-25-record-cf7e9e85
change: CHG-20261225-163646-cf7e9e85
at: '2026-12-25T16:36:46.223Z'
tool: apex 0.1.0
files:
- path: 18_registry/changes/CHG-20261225-163646-cf7e9e85.yaml
  sha256: e0ecd46a9b2f79722c128ad2d761dc1a3391c38b3c899d4a2d40e7d068be910f
checks:
- name: lint
  outcome: pass
  errors: 0
  warnings: 0
