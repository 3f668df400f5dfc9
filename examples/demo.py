"""Apex's main job, in a scratch git repository. It needs no model and no key."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = {"apex": [sys.executable, "-m", "apex_refinery"], "python3": [sys.executable], "git": ["git"]}
# The scratch repository has an author of its own, and none of your git settings.
ENVIRONMENT = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def run(*command: str, expect: int = 0) -> None:
    print(f"\n$ {shlex.join(command)}", flush=True)
    code = subprocess.call([*PROGRAMS[command[0]], *command[1:]], env=ENVIRONMENT)
    if code != expect:
        sys.exit(f"The demo expected exit {expect}, and got {code}.")


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], env=ENVIRONMENT, text=True).strip()


def explain(text: str) -> None:
    print(f"\n# {text}", flush=True)


def set_up() -> None:
    shutil.copytree(Path(__file__).with_name("skills"), "skills")
    git("init", "--quiet", "--initial-branch=main")
    git("config", "user.name", "Apex demo")
    git("config", "user.email", "demo@example.com")
    git("add", ".")
    git("commit", "--quiet", "--message=Add the skills")


def demonstrate() -> None:
    explain("Govern a repository that holds skills.")
    run("apex", "init", "--name", "demo")

    explain("A skill let you down. File it, with the evidence and the edit that you have in mind.")
    run(
        *("apex", "improve-skill", "commit-message"),
        *("--failure", "Left out the 'fix: ' prefix"),
        *("--evidence", "User: our hook rejects messages without a type"),
        *("--root-cause", "The skill never mentions the prefix"),
        *("--patch-summary", "Name the prefix"),
        *("--append", "Begin the message with 'fix: '."),
        *("--regression-test", "A bug fix gets a message that starts with 'fix: '"),
        *("--verify", "Ask for a message for three bug fixes"),
    )
    records_commit = git("rev-parse", "--short", "HEAD~")
    run("apex", "show", "PROP-commit-message")
    run("apex", "check")

    explain("Somebody edits the skill directly. The gate notices, until the edit has a record.")
    with open("skills/commit-message/SKILL.md", "a", encoding="utf-8") as skill:
        skill.write("\nUse the imperative mood.\n")
    run("apex", "check", "skill-drift", expect=1)
    git("commit", "--quiet", "--all", "--message=Ask for the imperative")
    run("apex", "record", "commit-message", "--reason", "House style")

    explain("Withdraw the proposal with plain git. The ledger remembers it.")
    run("git", "revert", "--no-edit", records_commit)
    run("python3", "25_automation/registry_sync/sync_registries.py", "--write")
    run("apex", "check")
    run("apex", "list", "changes")


if __name__ == "__main__":
    start = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="apex-demo-", ignore_cleanup_errors=True) as scratch:
        os.chdir(scratch)
        try:
            set_up()
            demonstrate()
        finally:
            os.chdir(start)
