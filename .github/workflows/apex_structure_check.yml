name: Apex

on:
  pull_request:
  merge_group:
  push:
    branches: ["main"]

permissions:
  contents: read

env:
  # The version of Apex that judges this repository. Change it to upgrade.
  APEX_PACKAGE: "."
  # A pull request is judged by its base's policy and schemas.
  BASE: "${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || 'HEAD' }}"

jobs:
  structure-check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -P -m pip install "$APEX_PACKAGE"
      - run: apex check structure debris --base "$BASE" --format github

  schema-validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -P -m pip install "$APEX_PACKAGE"
      - run: apex check schema --base "$BASE" --format github

  registry-sync-check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -P -m pip install "$APEX_PACKAGE"
      - run: apex check registry --base "$BASE" --format github

  drift-check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -P -m pip install "$APEX_PACKAGE"
      - run: apex check skill-drift traceability evidence chain truth history policy lint --base "$BASE" --format github --summary "$GITHUB_STEP_SUMMARY"
