PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
DEMO := .venv/demo
INSTALLED := .venv/installed
AGENT_TESTS ?= tests/agents/real -n auto

.PHONY: test test-agents demo docs lock

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports
	$(BIN)/apex check
	$(BIN)/pytest -q -n auto

test-agents: $(INSTALLED)
	bash tests/agents/real/run.sh $(BIN)/python -q $(AGENT_TESTS)

demo: $(DEMO)/installed
	$(DEMO)/$(SCRIPTS)/python examples/demo.py

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py
	$(BIN)/python .claude-plugin/generate.py

lock:
	uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --no-header --no-annotate \
		--output-file requirements-dev.lock

$(INSTALLED): pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Only Apex, and pytest for the demo's skill, at the locked versions.
$(DEMO)/installed: pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/$(SCRIPTS)/python -m pip install --quiet --constraint requirements-dev.lock --editable . pytest
	touch $@
