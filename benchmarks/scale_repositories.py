"""The repositories of `scale.py`: each is large along one axis, and small along the others."""

import json
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from governed import APEX, SECONDS_TO_SETTLE, govern, run

EXAMPLES = Path(__file__).parents[1] / "examples"
SKILL = "commit-message"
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


def prepare(archive: Path, folder: Path, shape: Shape) -> None:
    """Build it, or put a kept one back as it was built. Either way its cache is warm."""
    if not (folder / ".git/refs/tags/built").exists():
        shutil.rmtree(folder, ignore_errors=True)
        _build(archive, folder, shape)
    run(folder, "git", "reset", "-q", "--hard", "built")
    run(folder, "git", "clean", "-qfdx")
    for state in (folder / ".git/apex").iterdir():
        if state.is_dir() and state.name != "cache":
            shutil.rmtree(state)
    time.sleep(SECONDS_TO_SETTLE)
    run(folder, "git", "status")
    run(folder, APEX, "check")


def _build(archive: Path, folder: Path, shape: Shape) -> None:
    shutil.copytree(EXAMPLES / "skills" / SKILL, folder / SKILL)
    shutil.copytree(EXAMPLES / "widgets/system-wide", folder / "widgets/system-wide")
    shutil.copytree(EXAMPLES / "processes", folder / "processes", ignore=shutil.ignore_patterns("variants"))
    govern(archive, folder, shape.skills, shape.proposals)
    run(folder, "git", "tag", "built")


def write_inputs(folder: Path, shape: Shape, url: str) -> None:
    """What the commands read from outside the repository."""
    check = [{"type": "starts-with", "value": "fix: "}]

    def cases(count: int) -> list[dict]:
        return [{"id": f"c{n}", "prompt": f"Bug {n}", "assert": check} for n in range(count)]

    experiment = {
        "subject": SKILL,
        "hypothesis": "If the skill names the prefix, then more messages carry it.",
        "runner": {"kind": "openai", "base_url": url, "model": "small"},
        "variants": {"B": {"append": "Begin with 'fix: '."}},
        "cases": "cases.yaml",
        "rounds": ROUNDS,
        "concurrency": 16,
        "budget": {"max_trials": 10 * shape.trials},
    }
    files = {
        "cases.yaml": cases(shape.trials // VARIANTS // ROUNDS),
        "few-cases.yaml": cases(12),
        "experiment.yaml": experiment,
        "refine.yaml": experiment | {"cases": "few-cases.yaml", "variants": {"B": {"append": "Be brief."}}},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    failed = '<testcase classname="prefix" name="test_prefix"><failure message="no prefix"/></testcase>'
    (folder / "junit.xml").write_text(f"<testsuite>{failed}</testsuite>")
