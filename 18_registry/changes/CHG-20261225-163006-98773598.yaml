schema_version: 1
id: CHG-20261225-163006-98773598
action: record
at: '2026-12-25T16:30:06.210Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: examples/skills/slugify
summary: An example whose script has a bug, for the demo
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-98773598
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-98773598.yaml
accepts:
- path: examples/skills/slugify
  name: slugify
  kind: skill
  digest: sha256:4ad9beb3e21e3bc6abdc56668c45515b4159a539621c2c0c57a2f1bfc483fd6b
