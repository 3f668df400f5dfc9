schema_version: 1
id: CHG-20261225-163335-529573c3
action: record
at: '2026-12-25T16:33:35.687Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: null
summary: Say when to look for drift and when to run an experiment
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-529573c3
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-529573c3.yaml
accepts:
- path: 13_skills/active/detect-drift
  name: detect-drift
  kind: skill
  digest: sha256:21af14a37dcd6e30fb4112ed7df59f9eaafd06e99187bdf79bf0d1e12e9f8ab1
- path: 13_skills/active/run-experiment
  name: run-experiment
  kind: skill
  digest: sha256:921d9aa68fcdcbdbaeb4b4fb0d687a944418d8c24466acea361e5a445351f08a
