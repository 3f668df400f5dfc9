import re
import shlex
import tempfile
from pathlib import Path

import pytest

from support import FAKE_TOKEN, GREET, Repo, apex_in, skill_text

PLAN = ("plan", "greet", "--failure", "Forgot the name")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """No git repository. The home, Pi's folder and the temporary folder are all inside it."""
    place = Repo(tmp_path)
    place.write(".pi/" + GREET, skill_text("greet"))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("PI_CODING_AGENT_DIR")
    return place


def test_writes_the_plan_and_appends_pis_memory(folder):
    arguments = (
        "--root-cause-hypothesis",
        "Never told",
        "--evidence",
        "One",
        "--evidence",
        "Two\n## 2020\n- Proposal: x",
    )
    first = folder.apex(*PLAN, *arguments, "--json").json
    second = folder.apex(*PLAN, "--json").json
    assert re.fullmatch(r"skill-refinement-greet-[\dTZ-]+\.md", Path(first["path"]).name)
    assert Path(first["path"]).parent == folder.root / "tmp"
    assert first["path"] != second["path"]
    assert all(
        text in folder.read(first["path"]) for text in ("Never told", "sha256:", "No skill was changed")
    )
    memory = folder.read("home/.pi/agent/memory/skills/greet.md")
    assert len(re.findall(r"(?m)^## \d{4}-\d\d-\d\dT[\d:.]+Z$", memory)) == memory.count("\n## ") == 2
    labels = [
        "Failure/correction",
        "Root cause hypothesis",
        "Proposed refinement",
        "Regression check",
        "Proposal",
        "Evidence",
    ]
    assert re.findall(r"(?m)^- ([^:]+):", memory) == labels * 2


def test_an_unknown_skill_is_no_error_and_secrets_are_redacted(folder, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(folder.root / "agent"))
    plan = folder.apex("plan", "../Not Here", "--failure", f"Leaked {FAKE_TOKEN}", "--json").json
    assert (plan["skill_path"], plan["memory_path"]) == (
        None,
        str(folder.root / "agent/memory/skills/not-here.md"),
    )
    assert FAKE_TOKEN not in folder.read(plan["path"]) + folder.read(plan["memory_path"])


def test_dry_run_and_no_memory(folder):
    before = folder.snapshot()
    assert "## Failure" in folder.apex(*PLAN, "--dry-run").out
    assert folder.snapshot() == before
    folder.apex(*PLAN, "--no-write-memory", "--output-path", "plan.md")
    assert folder.snapshot().keys() - before.keys() == {"plan.md"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--output-path", "taken.md"],
        ["--output-path", ".pi/" + GREET, "--overwrite"],
        ["--output-path", ".pi/skills/greet/run.py", "--overwrite"],
        ["--skill-package-path", "absent"],
    ],
)
def test_a_refusal_writes_nothing_not_even_memory(folder, arguments):
    folder.write("taken.md", "Mine.\n")
    folder.write(".pi/skills/greet/run.py", "pass\n")
    before = folder.snapshot()
    assert apex_in(folder.root, *PLAN, *arguments).code == 2
    assert folder.snapshot() == before


def test_overwrite_replaces_an_earlier_plan(folder):
    folder.write("taken.md", "Mine.\n")
    folder.apex(*PLAN, "--output-path", "taken.md", "--overwrite")
    assert "Forgot the name" in folder.read("taken.md")


def test_has_the_digest_that_init_records(repo):
    plan = repo.apex(*PLAN, "--skill-package-path", ".", "--dry-run", "--json").json["plan"]
    assert repo.apex("show", "greet", "--json").json["about"]["digest"] in plan


def test_a_plan_without_steps_is_complete_and_its_command_works(folder):
    said = (
        "--evidence",
        "Hey",
        "--root-cause",
        "Unsaid",
        "--patch-summary",
        "Say",
        "--regression-test",
        "Ask",
    )
    plan = folder.apex(*PLAN, *said, "--json").json
    assert plan["missing"] == []
    _, *command = shlex.split(re.search(r"`(apex lint [^`]+)`", plan["plan"].replace("\\", ""))[1])
    assert command[-1] == plan["skill_path"] and folder.apex(*command, "--json").json["skills"] == 1
    assert "apex lint" not in folder.apex(*PLAN, "--verify", "Replay", "--json").json["plan"]


def test_memory_search_finds_a_plan(folder):
    folder.apex(*PLAN, "--root-cause", "It reads first_name *only*")
    for skill in ((), ("greet",)):
        (hit,) = folder.apex("memory", *skill, "--search", "forgot", "--json").json["hits"]
        assert (hit["kind"], hit["skill"]) == ("plan", "greet")
        assert hit["notes"]["Root cause hypothesis"] == "It reads first_name *only*"
    assert folder.apex("memory", "farewell", "--search", "forgot", "--json").json["hits"] == []


def test_a_governed_repository_finds_plans_too(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "pi"))
    for skill in ("greet", "elsewhere"):
        repo.apex("plan", skill, "--failure", "Shouted", "--output-path", tmp_path / f"{skill}.md")
        (hit,) = repo.apex("memory", skill, "--search", "shouted", "--json").json["hits"]
        assert hit["skill"] == skill
