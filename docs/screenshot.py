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
    """It mostly obeys the directive, and now and then adds the prefix unasked."""
    _asked[request.system, request.prompt] += 1
    draw = random.Random(f"{request.system}{request.prompt}{_asked[request.system, request.prompt]}").random()
    prefix = "fix: " if draw < (0.9 if "'fix: '" in request.system else 0.35) else ""
    tokens = len(request.system + request.prompt) // 4, 12
    return completion(request, prefix + request.prompt.partition(".")[0], tokens=tokens)


def run_example(folder: Path) -> tuple[Repo, str]:
    shutil.copytree(PROJECT / "examples", folder)
    repo = Repo.create(folder, {})
    repo.apex("init", "--no-workflow")
    design = repo.load("experiments/prefix.yaml")
    edit = "--append", design["variants"]["B"]["append"], "--patch-summary", "Name the prefix in the skill."
    proposal = repo.propose("Messages lack the 'fix: ' prefix", *edit, target="commit-message")["id"]
    with StandIn(answer, delay=0.02) as model:
        design["runner"]["base_url"], design["variants"]["B"] = model.url, {"proposal": proposal}
        repo.write("experiments/prefix.yaml", yaml.safe_dump(design | {"rounds": 5, "budget": {}}))
        return repo, repo.apex("experiment", "run", "experiments/prefix.yaml", "--yes", "--json").json["id"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "gitconfig").write_text("[user]\nname = Apex demo\nemail = demo@example.com\n")
        os.environ.update(GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", XDG_STATE_HOME=scratch)
        repo, experiment = run_example(Path(scratch, "skills"))
        with launched(repo.root) as site, chromium() as browser:
            page = browser.new_page(viewport={"width": 1240, "height": 960})
            page.goto(f"{site.url}experiments/{experiment}")
            page.screenshot(path=Path(__file__).with_name("review.png"))


if __name__ == "__main__":
    main()
