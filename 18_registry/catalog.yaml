# The kinds of file that Apex validates, registers and traces. Add a row to add a kind of your own.
#   folder, glob   where its files are; start a glob with **/ to look in subfolders too
#   schema         a JSON Schema for each YAML or JSON file, or for Markdown's front matter
#   template       what commands write it from
#   registry       the view that lists it
#   traced         each file needs a row in traceability.yaml
#   optional       the folder need not exist
schema_version: 1
kinds:
  - kind: skill
    folder: 13_skills/active
    glob: "*.yaml"
    schema: 26_schemas/skill/skill.schema.json
    registry: 13_skills/skills.registry.yaml

  - kind: proposal
    folder: 13_skills/skill_refinery/improvement_proposals
    glob: "*.yaml"
    schema: 26_schemas/records/proposal.schema.json
    template: 14_templates/records/proposal.yaml.j2
    registry: 13_skills/skill_refinery/proposals.registry.yaml

  - kind: mistake
    folder: 13_skills/skill_refinery/mistakes
    glob: "*.yaml"
    schema: 26_schemas/records/mistake.schema.json
    template: 14_templates/records/mistake.yaml.j2
    registry: 13_skills/skill_refinery/mistakes.registry.yaml

  - kind: lesson
    folder: 13_skills/skill_refinery/lessons
    glob: "LES-*.yaml"
    schema: 26_schemas/records/lesson.schema.json
    template: 14_templates/records/lesson.yaml.j2
    optional: true

  - kind: case
    folder: 13_skills/skill_refinery/cases
    glob: "CASE-*.yaml"
    schema: 26_schemas/records/case.schema.json
    template: 14_templates/records/case.yaml.j2
    registry: 13_skills/skill_refinery/cases.registry.yaml

  - kind: experiment
    folder: 13_skills/skill_refinery/experiments
    glob: "EXP-*.yaml"
    schema: 26_schemas/records/experiment.schema.json
    template: 14_templates/records/experiment.yaml.j2
    registry: 13_skills/skill_refinery/experiments.registry.yaml

  - kind: selection
    folder: 13_skills/skill_refinery/experiments
    glob: "SEL-*.yaml"
    schema: 26_schemas/records/selection.schema.json
    template: 14_templates/records/selection.yaml.j2

  - kind: review
    folder: 13_skills/skill_refinery/experiments
    glob: "REV-*.yaml"
    schema: 26_schemas/records/review.schema.json
    template: 14_templates/records/review.yaml.j2

  - kind: approval
    folder: 13_skills/skill_refinery/approvals
    glob: "*.yaml"
    schema: 26_schemas/records/approval.schema.json
    template: 14_templates/records/approval.yaml.j2
    registry: 13_skills/skill_refinery/approvals.registry.yaml

  - kind: change
    folder: 18_registry/changes
    glob: "*.yaml"
    schema: 26_schemas/records/change.schema.json
    template: 14_templates/records/change.yaml.j2
    registry: 18_registry/change_ledger.yaml

  - kind: evidence_packet
    folder: 23_evidence/evidence_packets
    glob: "*.yaml"
    schema: 26_schemas/records/evidence_packet.schema.json
    template: 14_templates/records/evidence_packet.yaml.j2
    registry: 23_evidence/evidence.registry.yaml
    traced: true

  - kind: adr
    folder: 04_architecture/adrs
    glob: "*.md"
    registry: 04_architecture/adrs.registry.yaml
    traced: true

  - kind: persona
    folder: 12_agents/personas
    glob: "*.yaml"
    schema: 26_schemas/persona/persona.schema.json
    registry: 12_agents/personas.registry.yaml

  - kind: command
    folder: 37_command_protocol/slash_commands
    glob: "*.md"
    registry: 37_command_protocol/commands.registry.yaml

  - kind: spec
    folder: 03_specs
    glob: ["**/*.md", "**/*.yaml"]
    traced: true
    optional: true

  - kind: diagram
    folder: 04_architecture/diagrams
    glob: "**/*"
    traced: true
    optional: true

  - kind: test
    folder: 08_verification
    glob: "**/*.yaml"
    traced: true
    optional: true

  - kind: release
    folder: 09_release
    glob: ["**/*.md", "**/*.yaml"]
    traced: true
    optional: true

  - kind: slice
    folder: 22_vertical_slices
    glob: ["**/*.md", "**/*.yaml"]
    optional: true
