schema_version: 1
id: CHG-20261225-140821-9751ef7b
action: init
at: '2026-12-25T14:08:21.471Z'
author: Apex maintainers <maintainers@users.noreply.apex.example>
subject: null
summary: Govern 2 skills
records:
- kind: evidence_packet
  id: EP-2026-12-25-init-9751ef7b
  path: 23_evidence/evidence_packets/EP-2026-12-25-init-9751ef7b.yaml
accepts:
- path: 13_skills/active/improve-skill
  name: improve-skill
  kind: skill
  digest: sha256:52b584d165181ba3cdcce8899c8d849c7ea28e38d08f4efe4f4832384941816c
- path: examples/skills/commit-message
  name: commit-message
  kind: skill
  digest: sha256:1f82ead603aa4f583a3afb2a606e862ca0a190918c656bb1bc16371c0f6117d4
adopts:
- 04_architecture/adrs/ADR-0001-skills-change-through-proposals.md
- 04_architecture/adrs/ADR-0002-one-file-per-record.md
- 04_architecture/adrs/ADR-0003-ids-hash-the-bytes.md
- 04_architecture/adrs/ADR-0004-accepted-digests.md
- 04_architecture/adrs/ADR-0005-one-transaction.md
- 04_architecture/adrs/ADR-0006-git-is-the-chain.md
- 04_architecture/adrs/ADR-0007-layers.md
- 04_architecture/adrs/ADR-0008-ci-installs-this-version.md
- 14_templates/setup/apex.yaml.j2
- 14_templates/setup/apex_structure_check.yml.j2
laid:
  apex.yaml: cbb49257f9609565a0445ee51836da7ec6e0557c0aaf5c1dbd0d061bf0f7bf30
  .github/workflows/apex_structure_check.yml: 2fa99837e03cfac6c05026fbe6ee598fe606cbf46b2986c884f2721d722307fa
  13_skills/skill_refinery/cases/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  13_skills/skill_refinery/experiments/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  13_skills/skill_refinery/improvement_proposals/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  13_skills/skill_refinery/memory/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  13_skills/skill_refinery/mistakes/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  18_registry/changes/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  23_evidence/evidence_packets/.gitkeep: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
  .claude/commands/apex/improve_skill.md: 193212badbcc73a5433ffb340a1ad2e944862d7f03b367d1ecbb9f8fa570cff2
