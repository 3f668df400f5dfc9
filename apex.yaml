# Settings for Apex. 26_schemas/config/settings.schema.json lists every key.
schema_version: 1

# `apex improve-skill` takes this name as a target for the repository as a whole.
name: "apex"

# record: a skill that changes needs a change record. observe: that is only a warning.
policy: record

# everywhere: every command refreshes the views, like a lock file.
# default-branch: commands leave them alone on other branches, so pull requests never conflict.
views: everywhere
default_branch: "main"

# Whether .github/workflows/apex_structure_check.yml is required.
workflow: true

commit:
  # false makes --no-commit the default.
  auto: true
  message: "apex: {{ summary }}"
  # true starts a branch before committing on the default branch.
  branch_first: false

skills:
  # Globs of single instruction files to govern too, such as ".claude/agents/*.md".
  include: []
  # Globs of skills to leave alone.
  exclude: []
