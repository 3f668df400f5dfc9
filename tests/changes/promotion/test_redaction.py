import hashlib

import pytest

from apex_refinery.repository.changes import ChangeDraft, save_change
from apex_refinery.repository.record_types import RedactedFile
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import open_workspace
from support import PROPOSALS

PRIVATE = "the customer in flat 4b's *diagnosis*"


def holders(team):
    files = (it for it in team.root.rglob("*") if it.is_file() and ".git/objects" not in it.as_posix())
    return [it.name for it in files if b"flat 4b" in it.read_bytes()]


@pytest.mark.parametrize("views", ["everywhere", "default-branch"])
def test_the_text_goes_from_records_and_views_and_the_chain_holds(team, views):
    team.rule(policy="evidence", views=views)
    proposal = team.file(failure=f"Repeated {PRIVATE}")
    experiment = team.trial(proposal, hypothesis=f"If told, it hides: Repeated {PRIVATE}")["id"]
    team.approve(proposal), team.promote(proposal)
    team.branch()
    said = team.apex("redact", proposal, "--reason", "Personal data").out
    assert "history" in said and f"apex redact {experiment}" in said
    team.apex("redact", experiment, "--reason", "Personal data")
    assert holders(team) == []
    assert team.findings("--base", "main") == []
    assert "[redacted]" in team.apex("why", "greet").out
    assert team.apex("redact", proposal, "--reason", "Again", "--json").json["id"] is None


def test_only_the_named_text_goes_and_the_approval_holds(team):
    proposal = team.file(failure=f"{'Long ' * 18}then {PRIVATE} and more")
    team.approve(proposal)
    team.branch()
    assert "does not hold that" in team.refused("redact", proposal, "--reason", "R", "--text", "absent")
    assert "repeats" in team.refused("redact", proposal, "--reason", PRIVATE, "--text", PRIVATE)
    team.apex("redact", proposal, "--reason", "Personal", "--text", "-", stdin=PRIVATE + "\n")
    done = team.apex("redact", proposal, "--reason", "Personal", "--text", "Never said", "--json").json
    assert team.load(f"{PROPOSALS}/{proposal}.yaml")["failure"].endswith("Long then [redacted] and more")
    assert (holders(team), team.findings("--base", "main")) == ([], [])
    team.revert(done["commit"])
    assert team.promote(proposal)["created"]
    assert team.errors() == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("Never said", "Always said"), ("source: mistake", "source: test"), ("Never said", "[redacted] lied")],
)
def test_an_edit_cannot_pass_as_a_redaction(team, old, new):
    path = f"{PROPOSALS}/{team.file()}.yaml"
    team.branch()
    before = team.read(path).encode()
    after = before.replace(old.encode(), f"'{new}'".encode() if "[" in new else new.encode())
    hashes = [hashlib.sha256(it).hexdigest() for it in (before, after)]
    draft = ChangeDraft("redact", "redact", "Redact", edits={path: Rewrite(after, hashes[0])})
    draft.redacts = [RedactedFile(path, *hashes)]
    with open_workspace(team.root, print, to_write=True) as workspace:
        save_change(workspace.repository, draft, print, commit=True)
    team.fails_with("history-altered")


def test_a_protected_case_is_retired_first(team):
    (case,) = team.ship()["cases"]
    assert "--retire" in team.refused("redact", case, "--reason", "Personal", code=1)
    assert "No record" in team.refused("redact", "PROP-none", "--reason", "Personal")
    team.branch()
    team.approve(case, "--retire", "--reason", "Personal")
    team.apex("redact", case, "--reason", "Personal")
    assert team.findings("--base", "main") == []


def test_what_a_promotion_needs_stays_and_what_cannot_go_is_named(team):
    team.replace("skills/greet/SKILL.md", "---\n\n", "improvement_history: []\n---\n\n")
    team.apex("record", "greet", "--reason", "Keep a history")
    team.commit()
    proposal = team.ship(failure=f"Repeated {PRIVATE}")["proposal"]
    done = team.apex("redact", proposal, "--reason", "Personal", "--json").json
    assert (done["stays_in"], done["also_in"]) == (["skills/greet/SKILL.md"], [])
    pending = team.file("Bye.", target="farewell")
    team.approve(pending)
    assert "edit and regression test stayed" in team.apex("redact", pending, "--reason", "Personal").out
    assert len(team.promote(pending)["cases"]) == 1


def test_the_ledger_row_of_a_reverted_record(team):
    filed = team.propose(f"Repeated {PRIVATE}")
    team.revert(filed["commit"])
    team.branch()
    team.apex("redact", filed["id"], "--reason", "Personal")
    team.apex("sync", "--write")
    assert (holders(team), team.findings("--base", "main")) == ([], [])


@pytest.mark.parametrize("name", ["ted", "[red"])
def test_a_tombstone_is_not_redacted_again(team, name):
    proposal = team.file(failure=f"Sent flat 4b to {name}")
    team.branch()
    for text in ("flat 4b", name):
        team.apex("redact", proposal, "--reason", "Personal", "--text", text)
    assert team.apex("show", proposal, "--json").json["record"]["failure"] == "Sent [redacted] to [redacted]"
    assert team.findings("--base", "main") == []
