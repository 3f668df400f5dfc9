schema_version: 1
id: CHG-20261225-171545-f87b2c7b
action: record
at: '2026-12-25T17:15:45.158Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: 13_skills/active/refine-process
summary: Start from the command that shows a process
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-f87b2c7b
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-f87b2c7b.yaml
accepts:
- path: 13_skills/active/refine-process
  name: refine-process
  kind: skill
  digest: sha256:c2b5bd814827620eb75f62d673071df68c00fd0717542011ab24bdc1169d55aa
  parents:
  - CHG-20261225-171056-4e975e75
