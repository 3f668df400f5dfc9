schema_version: 1
id: CHG-20261225-163646-cf7e9e85
action: record
at: '2026-12-25T16:36:46.223Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: 13_skills/active/improve-skill
summary: Pass YAML, because Claude Code asks before a here-document that holds JSON
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-cf7e9e85
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-cf7e9e85.yaml
accepts:
- path: 13_skills/active/improve-skill
  name: improve-skill
  kind: skill
  digest: sha256:ac0279e34b6529406ccad0e21487f926c39ca3ebe6d8418c29abcb0071e0dfda
  parents:
  - CHG-20261225-140821-9751ef7b
