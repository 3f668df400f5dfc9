- id: apex-lint
  name: apex lint
  description: Lint the skills whose SKILL.md is being committed. Needs no governed repository.
  entry: apex lint
  language: python
  files: (?i)(^|/)skill\.md$
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"

- id: apex-check
  name: apex check
  description: Run every gate on a governed repository.
  entry: apex check
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
