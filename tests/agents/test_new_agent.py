"""A new agent needs its own code and one row of the table, and nothing else."""

import json
import subprocess
import sys

import pytest
import yaml

from agents.install.conftest import home  # noqa: F401
from support import GREET, PROJECT, posix_only

pytestmark = posix_only


@pytest.fixture
def apex(repo):
    def run(*arguments, code=0):
        argv = [sys.executable, PROJECT / "tests/agents/toy_agent.py", *arguments, "--json"]
        done = subprocess.run(argv, cwd=repo.root, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def test_it_is_installed_examined_and_taken_out(repo, apex):
    before = repo.snapshot()
    apex("install", "toy")
    assert "improve_skill" in repo.load(".toy/commands.json")
    assert repo.load(".toy/toy.json")["servers"]["apex"]["args"] == ["mcp", "--tools", "auto"]
    repo.write(".toy/off", "")
    checks = {it["name"]: it for it in apex("doctor", code=1)["checks"]}
    assert (checks["toy"]["state"], checks["toy wiring"]["remedy"]) == ("ok", "Switch it on.")
    repo.remove(".toy/off")
    apex("install", "toy", "--undo")
    assert repo.snapshot() == before


def test_its_transcripts_are_found_and_captured_from(repo, apex, home):  # noqa: F811
    correction = "No, I told you to use the customer's name."
    talk = [("human", "Greet Ada."), ("lore", "greet"), ("toy", "Hey you."), ("human", correction)]
    rows = (json.dumps({"who": who, "what": what, "cwd": str(repo.root)}) for who, what in talk)
    home.write(".toy/talks/one.jsonl", "\n".join(rows))
    [mistake] = apex("capture", "--dry-run")["mistakes"]
    assert (mistake["skill"], mistake["kind"], mistake["text"]) == ("greet", "correction", correction)


def test_lint_has_its_profile(repo, apex):
    repo.replace(GREET, "name: greet\n", "name: greet\ncolour: red\nmodel: small\n")
    [finding] = apex("lint", GREET, "--profile", "toy", code=1)["findings"]
    assert (finding["rule"], finding["severity"], finding["line"]) == ("unknown-key", "error", 4)


def test_an_experiment_runs_on_it(repo, apex):
    experiment = {
        "subject": "greet",
        "hypothesis": "If the skill ends on a greeting, more replies hold it.",
        "runner": {"kind": "toy", "model": "small"},
        "variants": {"B": {"append": "Hello there."}},
        "cases": "cases.yaml",
        "rounds": 1,
    }
    cases = [
        {"id": "hello", "prompt": "Greet Ada.", "assert": [{"type": "contains", "value": "Hello there"}]}
    ]
    repo.write("lab/cases.yaml", yaml.safe_dump(cases))
    repo.write("lab/experiment.yaml", yaml.safe_dump(experiment))
    result = apex("experiment", "run", "lab/experiment.yaml", "--yes", "--accept-no-sandbox", code=1)
    variants = result["variants"]
    assert [(variants[it]["passed"], variants[it]["failed"]) for it in "AB"] == [(0, 1), (1, 0)]


def test_a_copy_in_its_skill_folder_leads_to_the_governed_skill(repo, apex, home):  # noqa: F811
    home.write(".toy/lore/welcome/SKILL.md", repo.read(GREET))
    proposal = apex("improve-skill", "welcome", "--failure", "It left out the name.")
    assert repo.load(proposal["path"])["subject"]["path"] == "skills/greet"
