import os
import subprocess
import sys

import pytest
import yaml

from apex_refinery.common.errors import Refusal
from apex_refinery.failures.inbox import mistakes
from failures.capture.talk import CORRECTION, RECORDED, Talk, found_in, inbox_of
from support import posix_only

CLAUDE = RECORDED / "claude.jsonl"


def test_captures_wait_outside_git_and_are_added_once(repo):
    before = repo.snapshot(with_git=True)
    assert len(found_in(repo, CLAUDE)) == 3 and repo.snapshot(with_git=True) == before
    head = repo.head
    assert [repo.apex("capture", CLAUDE, CLAUDE, "--json").json["added"] for _ in range(2)] == [3, 0]
    assert (repo.head, repo.git("status", "--porcelain", "--ignored")) == (head, "")
    assert len(inbox_of(repo)) == repo.apex("status", "--json").json["inbox"] == 3


def test_filing_shows_the_exact_text_and_needs_agreement(repo, tmp_path):
    repo.apex("capture", CLAUDE)
    id = inbox_of(repo)[1]["id"]
    assert "--yes" in repo.refused("capture", "--file", id)
    shown = repo.apex("capture", "--file", id, code=2).out
    (filed,) = repo.apex("capture", "--file", id, "--yes", "--json").json["filed"]
    assert shown == f"--- {filed['path']}\n{repo.read(filed['path'])}\n" and CORRECTION in shown
    assert "/trial" not in shown and "customer" not in repo.git("log", "--format=%B")
    assert repo.findings() == [] and len(inbox_of(repo)) == 2
    assert repo.clone(tmp_path / "clone").apex("capture", CLAUDE, "--json").json["added"] == 2


def test_text_that_changed_after_it_was_shown_is_not_filed(repo):
    repo.apex("capture", CLAUDE)
    shown, head = mistakes.show(repo.root, ["all"], print), repo.head
    repo.replace(f".git/apex/inbox/{shown[1].capture}.json", "I told you", "We told you")
    with pytest.raises(Refusal, match="changed after it was shown"):
        mistakes.file_agreed(repo.root, shown, None, print)
    assert repo.head == head and len(inbox_of(repo)) == 3


@posix_only
def test_on_a_terminal_each_capture_is_filed_dismissed_or_left(repo):
    ours, theirs = os.openpty()
    os.write(ours, b"d\nf\n\n")
    argv = [sys.executable, "-m", "apex_refinery", "capture", CLAUDE]
    with subprocess.Popen(
        argv, cwd=repo.root, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL
    ) as child:
        assert child.wait(60) == 0
    os.close(ours), os.close(theirs)
    (path,) = repo.glob("13_skills/skill_refinery/mistakes/*.yaml")
    assert repo.load(path)["failure"] == CORRECTION
    assert [it["kind"] for it in inbox_of(repo)] == ["interruption"]


def test_a_dismissed_capture_loses_its_text_and_stays_away(repo):
    repo.apex("capture", CLAUDE)
    assert "holds no capture" in repo.refused("capture", "--dismiss", "../../HEAD")
    assert len(repo.apex("capture", "--dismiss", "all", "--json").json["dismissed"]) == 3
    assert [repo.read(path) for path in repo.glob(".git/apex/inbox/*")] == [""] * 3
    assert found_in(repo, CLAUDE) == []


def test_a_damaged_inbox_file_is_replaced(repo):
    repo.apex("capture", CLAUDE)
    repo.write(repo.glob(".git/apex/inbox/*")[0], '{"id": 3')
    assert len(inbox_of(repo)) == 2 and repo.apex("capture", CLAUDE, "--json").json["added"] == 1


def test_a_skill_that_is_not_governed_here_is_never_filed(repo, tmp_path):
    talk = Talk(tmp_path / "t").corrected(skill="other:greet").corrected(skill="git:commit-message")
    assert len(repo.apex("capture", talk.path, "--yes", "--json").json["filed"]) == 1
    (left,) = inbox_of(repo)
    assert "other:greet" in repo.refused("capture", "--file", left["id"], "--yes")


def test_a_filed_prompt_can_be_redacted(repo, tmp_path):
    talk = Talk(tmp_path / "t").corrected(prompt="Greet the owner of flat 9.")
    (filed,) = repo.apex("capture", talk.path, "--yes", "--json").json["filed"]
    repo.apex("redact", filed["id"], "--reason", "An address")
    assert "flat 9" not in repo.read(filed["path"]) and found_in(repo, talk.path) == []


def test_the_same_cause_twice_is_due_and_becomes_one_proposal_with_a_case(repo, tmp_path):
    prompt = 'Greet: "{{ 7 * 7 }}"\n- ticket #17'
    talk = Talk(tmp_path / "t").corrected(prompt=prompt).corrected("Don't use emojis.")
    repo.apex("capture", talk.corrected(skill="farewell").path, "--yes")
    assert repo.apex("status", "--json").json["due"] == []
    repo.apex("capture", talk.corrected("You forgot the name of the customer again.").path)
    (due,) = repo.apex("status", "--json").json["due"]
    assert (due["skill"], due["seen"], len(due["captures"])) == ("greet", 2, 1)
    repo.apex("capture", "--inbox", "--yes")
    assert f"apex improve-skill greet --group {due['mistakes'][0]}" in repo.apex("status").out
    filed, again = (
        repo.apex("improve-skill", "greet", "--group", due["mistakes"][0], "--json").json for _ in "12"
    )
    proposal = repo.load(filed["path"])
    assert len(proposal["mistakes"]) == 2 and "customer again" in "".join(proposal["evidence"])
    case = yaml.safe_load(proposal["regression_test"])
    assert case["prompt"] == prompt and CORRECTION in case["assert"][0]["value"]
    assert again["id"] == filed["id"] and repo.apex("status", "--json").json["due"] == []


def test_an_experiment_takes_the_drafted_case(repo, tmp_path):
    from apex_refinery.changes.case_sets import regression_cases
    from apex_refinery.changes.proposals.targets import resolve_skill
    from apex_refinery.repository.workspace import open_workspace

    repo.apex("capture", Talk(tmp_path / "t").corrected().corrected().path, "--yes")
    (proposal,) = repo.apex("improve-skill", "greet", "--json").json["proposals"]
    with open_workspace(repo.root, print) as it:
        (held,) = regression_cases(it, resolve_skill(it, "greet", repo.root), proposal["id"], [])
    assert (held.case.prompt, held.case.role) == ("Greet the customer.", "regression")


def test_a_mistake_that_recurs_after_its_fix_is_flagged(repo, tmp_path):
    (filed,) = repo.apex("capture", Talk(tmp_path / "a").corrected().path, "--yes", "--json").json["filed"]
    flags = (
        "--root-cause",
        "Not said",
        "--patch-summary",
        "Say it",
        "--verify",
        "Replay",
        "--append",
        "Use it.",
    )
    fix = repo.apex("improve-skill", "greet", "--group", filed["id"], *flags, "--json").json["id"]
    repo.apex("approve", fix, "--yes")
    repo.apex("promote", fix)
    old = Talk(tmp_path / "b", at="2020-01-01T00:00:00Z").corrected()
    assert repo.apex("capture", old.path, "--json").json["mistakes"][0]["recurs_after"] is None
    repo.apex("capture", "--dismiss", "all")
    new = Talk(tmp_path / "c").corrected("You forgot the customer's name.").corrected("Don't use emojis.")
    said = repo.apex("capture", new.path, "--yes", "--json").json
    assert [it["recurs_after"] for it in said["mistakes"]] == [fix, None]
    assert f"recurred after its fix {fix}" in repo.apex("status").out
    repo.apex("rollback", fix, "--reason", "It did not help")
    assert repo.apex("status", "--json").json["due"] == []
