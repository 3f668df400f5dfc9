"""Make review.png again: `.venv/bin/python docs/screenshot.py`. The outputs come from a scripted model."""

import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

PROJECT = Path(__file__).parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from stand_in import Raw, Request, StandIn, completion  # noqa: E402
from support import Repo  # noqa: E402
from web.launching import chromium, launched  # noqa: E402

_asked: Counter[tuple[str, str]] = Counter()


def answer(request: Request) -> Raw:
    """It mostly obeys the directive, and now and then adds the prefix unasked. `large` nearly always does."""
    _asked[request.system, request.prompt] += 1
    draw = random.Random(f"{request.system}{request.prompt}{_asked[request.system, request.prompt]}").random()
    is_told = "'fix: '" in request.system or request.body["model"] == "large"
    prefix = "fix: " if draw < (0.97 if is_told else 0.35) else ""
    tokens = len(request.system + request.prompt) // 4, 12
    return completion(request, prefix + request.prompt.partition(".")[0], tokens=tokens)


def run_examples(folder: Path) -> Repo:
    """A proposal that won its experiment, another to rate, and some tests on two models."""
    shutil.copytree(PROJECT / "examples", folder)
    repo = Repo.create(folder, {})
    cases = next(folder.rglob("commit-message/SKILL.md")).with_name("evals")
    design = repo.load("experiments/prefix.yaml")
    cases.mkdir(exist_ok=True)
    shutil.copy(folder / "experiments" / design["cases"], cases / "cases.yaml")
    repo.commit()
    repo.apex("init", "--no-workflow")
    edit = "--append", design["variants"]["B"]["append"], "--patch-summary", "Name the prefix in the skill."
    content = (
        "--evidence",
        "A chat",
        "--root-cause",
        "Never said",
        "--regression-test",
        "Ask",
        "--verify",
        "Test",
    )
    proposal = repo.propose("Messages lack the 'fix: ' prefix", *edit, *content, target="commit-message")[
        "id"
    ]
    with StandIn(answer) as model:
        design["runner"]["base_url"], design["variants"]["B"] = model.url, {"proposal": proposal}
        by_people = {
            "grading": "human",
            "hypothesis": "If the skill names the prefix, people prefer its messages.",
        }
        for changes in ({}, by_people):
            repo.write("experiments/prefix.yaml", yaml.safe_dump(design | {"budget": {}} | changes))
            repo.apex("experiment", "run", "experiments/prefix.yaml", "--yes", code=None)
        for name in ("small", "large") * 5:
            repo.write(f"{name}.yaml", yaml.safe_dump({"runner": design["runner"] | {"model": name}}))
            repo.apex("test", "commit-message", "--runner", f"{name}.yaml", "--yes", code=None)
    return repo


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "gitconfig").write_text("[user]\nname = Apex demo\nemail = demo@example.com\n")
        os.environ.update(GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", XDG_STATE_HOME=scratch)
        repo = run_examples(Path(scratch, "skills"))
        with launched(repo.root) as site, chromium() as browser:
            page = browser.new_page(viewport={"width": 1240, "height": 710})
            page.goto(site.url)
            page.screenshot(path=Path(__file__).with_name("review.png"))


if __name__ == "__main__":
    main()
