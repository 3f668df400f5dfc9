schema_version: 1
id: CHG-20261225-170934-72a21c26
action: record
at: '2026-12-25T17:09:34.572Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: 13_skills/active/refine-widget
summary: Add the skill that says when to refine a chat widget
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-72a21c26
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-72a21c26.yaml
accepts:
- path: 13_skills/active/refine-widget
  name: refine-widget
  kind: skill
  digest: sha256:0c9cf1b62adda28b1f30035cd48d131764a08c90ca8e8d660aec376e8b767c8f
