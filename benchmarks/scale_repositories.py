"""The repositories of `scale.py`: each is large along one axis, and small along the others."""

import json
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from governed import APEX, SECONDS_TO_SETTLE, govern, run

EXAMPLES = Path(__file__).parents[1] / "examples"
SKILL = "commit-message"
# Copies of it with cases of their own. The first passes them, and an agent mends the second.
TESTED, MENDED = "tested-message", "mended-message"
_RULE = "Begin with 'fix: '."
CHECKS = [{"type": "starts-with", "value": "fix: "}]
DRAFTS = [{"prompt": it, "assert": CHECKS} for it in ("Login hangs", "Totals are off", "Mail goes twice")]
_FEW_CASES = 12
VARIANTS, ROUNDS = 2, 5
USUAL_SIZES = {"skills": 1_000, "records": 10_000, "trials": 10_000}
_FEW_SKILLS, _FEW_TRIALS = 100, 200
# A proposal comes with a change record and an evidence packet.
_RECORDS_PER_PROPOSAL = 3


class Shape(NamedTuple):
    skills: int = _FEW_SKILLS
    records: int = 0
    trials: int = _FEW_TRIALS

    @property
    def proposals(self) -> int:
        return self.records // _RECORDS_PER_PROPOSAL

    @property
    def cases(self) -> int:
        return self.trials // VARIANTS // ROUNDS


class Servers(NamedTuple):
    """Each is a model's base URL."""

    answering: str
    silent: str
    """A run on it goes on until it is stopped."""


def prepare(archive: Path, folder: Path, shape: Shape, servers: Servers) -> None:
    """Build it, or put a kept one back as it was built. Either way its cache is warm."""
    if not (folder / ".git/refs/tags/built").exists():
        shutil.rmtree(folder, ignore_errors=True)
        _build(archive, folder, shape)
    run(folder, "git", "checkout", "-qfB", "main", "built")
    run(folder, "git", "clean", "-qfdx")
    for state in (folder / ".git/apex").iterdir():
        if state.is_dir() and state.name != "cache":
            shutil.rmtree(state)
    _name_runners(folder, servers)
    time.sleep(SECONDS_TO_SETTLE)
    run(folder, "git", "status")
    run(folder, APEX, "check")


def _build(archive: Path, folder: Path, shape: Shape) -> None:
    shutil.copytree(EXAMPLES / "skills" / SKILL, folder / SKILL)
    text = (folder / SKILL / "SKILL.md").read_text()
    for name, rule, cases in ((TESTED, f"\n{_RULE}\n", shape.cases), (MENDED, "", _FEW_CASES)):
        (folder / name / "evals").mkdir(parents=True)
        (folder / name / "SKILL.md").write_text(text.replace(SKILL, name) + rule)
        (folder / name / "evals/cases.yaml").write_text(json.dumps(_cases(cases)))
    shutil.copytree(EXAMPLES / "widgets/system-wide", folder / "widgets/system-wide")
    shutil.copytree(EXAMPLES / "processes", folder / "processes", ignore=shutil.ignore_patterns("variants"))
    govern(archive, folder, shape.skills, shape.proposals)
    run(folder, "git", "tag", "built")


def _runner(url: str) -> dict[str, str]:
    return {"kind": "openai", "base_url": url, "model": "small"}


def _name_runners(folder: Path, servers: Servers) -> None:
    """The servers' ports differ from run to run, so a kept repository cannot hold them."""
    plenty = {"max_trials": 10**6}
    settings = {
        "experiments": {"runner": _runner(servers.answering), "concurrency": 16, "budget": plenty},
        "agents": {"runners": {"silent": _runner(servers.silent)}, "allowance": plenty},
    }
    with (folder / "apex.yaml").open("a") as file:
        file.writelines(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    run(folder, "git", "commit", "-qam", "Name the runners")
    run(folder, "git", "tag", "-f", "ready")


def edit_on_a_branch(folder: Path, values: object) -> None:
    """The branch starts from `main` with all that earlier steps did."""
    run(folder, "git", "add", ".")
    run(folder, "git", "commit", "--allow-empty", "-qm", "Keep the work so far")
    run(folder, "git", "checkout", "-qB", "main")
    run(folder, "git", "checkout", "-qB", "reword")
    with (folder / TESTED / "SKILL.md").open("a") as file:
        file.write("\nKeep it short.\n")


def _cases(count: int) -> list[dict]:
    return [{"id": f"c{n}", "prompt": f"Bug {n}", "assert": CHECKS} for n in range(count)]


def write_inputs(folder: Path, shape: Shape, servers: Servers) -> None:
    """What the commands read from outside the repository."""
    experiment = {
        "subject": SKILL,
        "hypothesis": "If the skill names the prefix, then more messages carry it.",
        "runner": _runner(servers.answering),
        "variants": {"B": {"append": _RULE}},
        "cases": "cases.yaml",
        "rounds": ROUNDS,
        "concurrency": 16,
        "budget": {"max_trials": 10 * shape.trials},
    }
    files = {
        "cases.yaml": _cases(shape.cases),
        "few-cases.yaml": _cases(_FEW_CASES),
        "two-cases.yaml": _cases(2),
        "drafts.json": DRAFTS,
        "experiment.yaml": experiment,
        "refine.yaml": experiment | {"cases": "few-cases.yaml", "variants": {"B": {"append": "Be brief."}}},
        "unanswered.yaml": experiment
        | {"runner": _runner(servers.silent), "variants": {"B": {"append": "Wait."}}},
        "process.yaml": experiment
        | {
            "subject": "briefing",
            "variants": {"B": {"path": "sourced.yaml"}},
            "interactions": {"editorial-review": {"mode": "grouped", "blind": True}},
            "cases": "two-cases.yaml",
            "rounds": 1,
        },
        "talk.json": [{"role": "user", "body": "Let us play."}],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    shutil.copy(EXAMPLES / "processes/variants/sourced.yaml", folder)
    (folder / "new.txt").write_text("Host a game of hangman.\n")
    failed = '<testcase classname="prefix" name="test_prefix"><failure message="no prefix"/></testcase>'
    (folder / "junit.xml").write_text(f"<testsuite>{failed}</testsuite>")
