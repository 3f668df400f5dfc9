schema_version: 1
id: CHG-20261225-172104-0d81f531
action: record
at: '2026-12-25T17:21:04.527Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: examples/processes/briefing.bpmn
summary: Show the writer its last draft
records:
- kind: evidence_packet
  id: EP-2026-12-25-record-0d81f531
  path: 23_evidence/evidence_packets/EP-2026-12-25-record-0d81f531.yaml
accepts:
- path: examples/processes/briefing.bpmn
  name: briefing
  kind: process
  digest: sha256:6fdca02a9aedbf08db9c85063ca444bf3247b99f4611b5e0abeac817cc7440d7
  parents:
  - CHG-20261225-171056-4e975e75
