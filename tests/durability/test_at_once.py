"""Many real processes in one working tree."""

import subprocess
import sys

from apex_refinery.common import files
from durability.promises import with_users_work
from failures.capture.talk import Talk, inbox_of
from support import GREET, PROPOSALS


def at_once(repo, *lines):
    apex = [sys.executable, "-m", "apex_refinery"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    running = [subprocess.Popen([*apex, *line], cwd=repo.root, **pipes) for line in lines]
    ended = [
        (line, process.communicate()[0], process.returncode)
        for line, process in zip(lines, running, strict=True)
    ]
    assert [it for it in ended if it[-1]] == []


def test_twenty_at_once_give_twenty_proposals(repo):
    status, failures = with_users_work(repo), [f"Failure {number}" for number in range(20)]
    at_once(repo, *(("improve-skill", "greet", "--failure", it) for it in failures))
    assert sorted(repo.load(it)["failure"] for it in repo.glob(f"{PROPOSALS}/PROP-*.yaml")) == sorted(
        failures
    )
    assert [row["action"] for row in repo.ledger()] == ["init", *["propose"] * 20]
    assert (repo.findings(), repo.git("status", "--porcelain")) == ([], status)
    assert repo.git("show", ":staged") == "staged"


def test_drafts_written_at_once_keep_their_own_text(repo, agent_in, monkeypatch):
    """No lock covers their case files. The second is written just before the first is moved into place."""
    agent, move_over, prompts = agent_in(repo.root), files.move_over, ["Second", "First"]

    def draft():
        cases = [{"prompt": (prompt := prompts.pop()), "checks": [{"type": "contains", "value": "e"}]}]
        agent("create_experiment", skill="greet", hypothesis=prompt, variants=[{"append": "B."}], cases=cases)

    def overtaken(source, target):
        if prompts and target.parent.name == "cases":
            draft()
        move_over(source, target)

    monkeypatch.setattr(files, "move_over", overtaken)
    draft()
    assert sorted(repo.load(it)[0]["prompt"] for it in repo.glob("**/drafts/cases/*")) == ["First", "Second"]


def test_different_commands_at_once_all_land(team, out):
    approved, rejected = team.file(), team.file("Be curt.", target="farewell")
    waiting = team.file("Be exact.", target="commit-message")
    team.approve(approved)
    # Not of the promoted skill: a capture whose digest changes after it is shown is rightly refused.
    team.apex("capture", Talk(out / "talk.jsonl").corrected(skill="farewell").path)
    status, before = with_users_work(team), len(team.ledger())
    at_once(
        team,
        ("promote", approved),
        ("reject", rejected, "--reason", "No", "--yes"),
        ("approve", waiting, "--yes"),
        ("improve-skill", "farewell", "--failure", "Left early"),
        ("improve-skill", "farewell", "--failure", "Left early"),
        ("cases", "add", "farewell", "--prompt", "Bye", "--assert", "contains:e"),
        ("memory", "greet", "--save", "Names matter", "--learned", "Use them"),
        ("capture", "--file", "all", "--yes"),
        ("sync", "--commit"),
    )
    assert len(team.ledger()) - before == 7, "the same proposal twice is one"
    assert list(map(team.status_of, (approved, rejected, waiting))) == ["promoted", "rejected", "approved"]
    assert "fix: " in team.read(GREET) and inbox_of(team) == []
    assert (team.findings(), team.git("status", "--porcelain")) == ([], status)
