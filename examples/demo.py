"""The whole chain, from a failed test to a rollback, in a scratch repository. It needs no model or key."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = {"apex": [sys.executable, "-m", "apex_refinery"], "python3": [sys.executable], "git": ["git"]}
EXAMPLES = Path(__file__).resolve().parent
CASE = "{id: accents, prompt: Crème brûlée, assert: [{type: equals, value: creme-brulee}]}"
SETTINGS = """
experiments:
  runner: {kind: command, command: ["{python}", scripts/slug.py], protocol: text, deterministic: true}
"""


def run(*command: str, expect: int = 0) -> None:
    print(f"\n$ {shlex.join(command)}", flush=True)
    code = subprocess.call([*PROGRAMS[command[0]], *command[1:]])
    if code != expect:
        sys.exit(f"The demo expected exit {expect}, and got {code}.")


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], text=True).strip()


def explain(text: str) -> None:
    print(f"\n# {text}", flush=True)


def ask(*arguments: str) -> dict:
    return json.loads(subprocess.check_output([*PROGRAMS["apex"], *arguments, "--json"]))


def set_up(scratch: Path) -> None:
    # None of your git settings apply, and nothing that is accepted here is remembered afterwards.
    os.environ.update(
        GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1", XDG_STATE_HOME=str(scratch / "state")
    )
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTEST_ADDOPTS="-p no:cacheprovider")
    shutil.copytree(EXAMPLES / "skills/slugify", scratch / "demo/skills/slugify")
    shutil.copy(EXAMPLES / "slugify.patch", scratch / "fix.patch")
    os.chdir(scratch / "demo")
    git("init", "--quiet", "--initial-branch=main")
    git("config", "user.name", "Apex demo")
    git("config", "user.email", "demo@example.com")
    git("add", ".")
    git("commit", "--quiet", "--message=Add the skill")


def govern() -> None:
    explain("Govern the repository. Under this policy a change needs evidence, and a person's approval.")
    run("apex", "init", "--name", "demo", "--policy", "evidence", "--no-workflow")
    with open("apex.yaml", "a", encoding="utf-8") as settings:
        settings.write(SETTINGS)
    git("commit", "--quiet", "--all", "--message=Try the skill by running its script")
    run(
        "apex",
        "cases",
        "add",
        "slugify",
        "--id",
        "plain",
        "--prompt",
        "Hello, World!",
        "--assert",
        "equals:hello-world",
    )
    git("switch", "--quiet", "--create", "fix-accents")


def propose() -> str:
    explain("The skill's script has a bug, and its test fails.")
    run("python3", "-m", "pytest", "-q", "--tb=line", "--junitxml=../junit.xml", "skills/slugify", expect=1)

    explain("File the failure, with the edit that should fix it. The skill itself is not touched.")
    run(
        *("apex", "improve-skill", "slugify", "--from-junit", "../junit.xml", "--patch", "../fix.patch"),
        *("--failure", "Accented letters vanish from slugs"),
        *("--root-cause", "Whatever is not a to z counts as punctuation"),
        *("--patch-summary", "Take the accents off first"),
        *("--regression-test", CASE),
        *("--verify", "Run its tests"),
    )
    return ask("list", "proposals")["items"][0]["id"]


def prove(proposal: str) -> None:
    explain("With no evidence, it cannot be approved.")
    run("apex", "approve", proposal, "--yes", expect=1)

    explain("Try the skill with the edit and without.")
    if sandboxed := ask("experiment", "plan", proposal)["sandbox"] != "none":
        explain("Each trial runs in a sandbox, with no network.")
    else:
        explain("This machine has no sandbox, so the script runs with your own access. The result says so.")
    run("apex", "experiment", "run", proposal, "--yes", *([] if sandboxed else ["--accept-no-sandbox"]))


def promote(proposal: str) -> None:
    explain("A person agrees to exactly these bytes, and they are applied.")
    run("apex", "approve", proposal, "--yes", "--reason", "It fixes the test and breaks nothing")
    run("apex", "promote", proposal)

    explain("CI checks the chain offline, and anyone can ask why a line is there.")
    run("apex", "check", "--base", "main")
    run("apex", "why", "skills/slugify/scripts/slug.py:7")


def roll_back(proposal: str) -> None:
    explain("Undo it. The skill has its earlier bytes again, and remembers what was tried.")
    run("apex", "rollback", proposal, "--reason", "Published URLs must not change")
    run("git", "diff", "--exit-code", "main", "--", "skills")
    run("apex", "check", "--base", "main")
    run("apex", "list", "changes")


if __name__ == "__main__":
    start = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="apex-demo-", ignore_cleanup_errors=True) as scratch:
        try:
            set_up(Path(scratch))
            govern()
            filed = propose()
            for stage in (prove, promote, roll_back):
                stage(filed)
        finally:
            os.chdir(start)
