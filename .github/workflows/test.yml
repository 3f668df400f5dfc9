name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os != 'Windows'
        run: make test demo
      # The core only: many other tests drive the product through sh, signals or a terminal.
      - if: runner.os == 'Windows'
        shell: bash
        run: |
          python -m pip install --quiet --requirement requirements-dev.lock
          python -m pip install --quiet --no-deps --no-build-isolation --editable .
          apex check
          python examples/demo.py
          python -X utf8 -m pytest -q -n auto tests/store tests/lint tests/test_process.py tests/test_windows.py
