schema_version: 1
id: CHG-20261225-171056-4e975e75
action: record
at: '2026-12-25T17:10:56.947Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: null
summary: Add the process example, and the skill that refines a process
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-4e975e75
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-4e975e75.yaml
accepts:
- path: 13_skills/active/refine-process
  name: refine-process
  kind: skill
  digest: sha256:a08c4ee7d0f68b8b521a0c2c7846928a5c76b450db19dcc7963a34c7475e54de
- path: examples/processes/briefing.bpmn
  name: briefing
  kind: process
  digest: sha256:13317a271d903ae4f463c55543d764255b461f73f619ab9cdf068a0657215f48
- path: examples/processes/house-style
  name: house-style
  kind: skill
  digest: sha256:be78ef43cd4f028f5c2c40bb60c84cc39b2c5438bd1c4fb0039ca4a23d568704
