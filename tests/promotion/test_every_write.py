"""Each command that writes a change, killed or out of disk at its Nth write.

By default N goes in strides. `APEX_TEST_STRIDE=1` tries every one.
"""

import itertools
import os

import pytest

from store.test_interruptions import interrupted, with_users_work
from support import CHANGES, GREET, Repo, posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

STRIDE = int(os.environ.get("APEX_TEST_STRIDE", "7"))


def record(team):
    team.append(GREET, "Five.\n")
    team.commit()
    return "record", "greet", "--reason", "Style"


def promote(team):
    def changes():
        team.remove("skills/greet/old.md")
        team.write("skills/greet/new/a.md", "A\n")
        team.append(GREET, "Five.\n")

    team.write("skills/greet/old.md", "Old.\n")
    team.apex(*record(team))
    proposal = team.file_edit(changes)
    team.approve(proposal)
    return "promote", proposal


def rollback(team):
    proposal = promote(team)[1]
    team.promote(proposal)
    return "rollback", proposal, "--reason", "No"


COMMANDS = {
    "record": record,
    "cases": lambda team: ("cases", "add", "greet", "--prompt", "Hi", "--assert", "contains:e"),
    "select": lambda team: ("experiment", "select", team.trial(team.file())["id"], "B", "--reason", "It won"),
    "lesson": lambda team: ("memory", "greet", "--save", "Names matter", "--learned", "Use them"),
    "approve": lambda team: ("approve", team.file(), "--yes"),
    "reject": lambda team: ("reject", team.file(), "--reason", "No", "--yes"),
    "promote": promote,
    "rollback": rollback,
    "redact": lambda team: ("redact", team.file(), "--reason", "Personal"),
}


def state(repo):
    """All but the names of new changes and packets, which differ from run to run."""
    files = repo.snapshot().items()
    kept = {path: hash for path, hash in files if path.startswith(("skills/", "staged")) or "/PROP-" in path}
    return (
        kept,
        len(repo.glob(f"{CHANGES}/*.yaml")),
        repo.git("status", "--porcelain"),
        repo.git("show", ":staged"),
    )


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("name", COMMANDS)
def test_the_next_command_finds_all_of_it_or_none(team, tmp_path, name, fault):
    command = COMMANDS[name](team)
    with_users_work(team)
    whole = Repo.copy(team, tmp_path / "whole")
    whole.apex(*command)
    states, seen = [state(team), state(whole)], set()
    for nth in itertools.count(1 + (STRIDE // 2) * (fault == "kill"), STRIDE):
        trial = Repo.copy(team, tmp_path / str(nth))
        if not interrupted(trial, command, nth, fault):
            break
        interrupted(trial, ("status",), 1 + nth % 5)
        found = trial.rules()
        assert state(trial) in states, f"at write {nth}"
        seen.add(is_done := state(trial) == states[1])
        assert found == (set() if is_done or name != "record" else {"drift-edited"}), f"at write {nth}"
        assert trial.glob(".git/**/*.lock") + trial.glob(".git/apex/journal*") == []
    assert seen == {False, True}
