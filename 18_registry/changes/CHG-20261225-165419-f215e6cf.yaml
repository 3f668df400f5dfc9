schema_version: 1
id: CHG-20261225-165419-f215e6cf
action: record
at: '2026-12-25T16:54:19.268Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: 13_skills/active/auto-refine
summary: Retry a failed task from an agent, within the bounds of apex retry
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-f215e6cf
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-f215e6cf.yaml
accepts:
- path: 13_skills/active/auto-refine
  name: auto-refine
  kind: skill
  digest: sha256:269d348dddf7fcb3a3fa0aa87a420dc5d6dbac2a5dd0d55d80eb87c0b05db88a
