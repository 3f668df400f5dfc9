- id: apex-lint
  name: apex lint
  description: Lint the skills whose SKILL.md is being committed. Needs no governed repository.
  entry: apex lint
  language: python
  files: (?i)(^|/)skill\.md$
  require_serial: true

- id: apex-check
  name: apex check
  description: Run every gate on a governed repository.
  entry: apex check
  language: python
  pass_filenames: false
  always_run: true
