import os
import re
import subprocess
import sys

import pytest

from apex_refinery.changes.approval.decision import Decision, approve
from apex_refinery.changes.approval.dossier import dossier
from apex_refinery.common.errors import Refusal
from support import GREET, MEMORY, posix_only


def test_it_shows_the_diff_the_evidence_and_the_growth_and_changes_no_skill(team):
    proposal = team.file("Begin with 'fix: ', as https://style.example.com/git says.")
    experiment, before = team.trial(proposal)["id"], team.read(GREET)
    shown = team.apex("approve", proposal, "--yes").out
    assert "+Begin with 'fix: '" in shown
    assert f"fixed in {experiment}: 10 of 10 trials passed, against 0 of 10" in shown
    assert "network: names style.example.com" in shown
    assert (team.read(GREET), team.status_of(proposal), team.findings()) == (before, "approved", [])
    assert team.approve(proposal)["created"] is False


def test_nothing_is_decided_unasked(team):
    proposal = team.file()
    assert "--yes" in team.refused("approve", proposal)
    assert "--yes" in team.refused("reject", proposal, "--reason", "No")
    assert "no valid approval" in team.refused("promote", proposal, code=1)
    before = team.snapshot()
    assert team.apex("approve", proposal, "--dry-run", "--json").json["cases"] == ["prefix"]
    assert team.snapshot() == before


def on_a_terminal(team, answer, *arguments):
    import pty

    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [sys.executable, "-m", "apex_refinery", *arguments]
    code = subprocess.run(
        command, cwd=team.root, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, check=False
    ).returncode
    os.close(theirs)
    os.close(ours)
    return code


@posix_only
@pytest.mark.parametrize(("answer", "code", "status"), [(b"y\n", 0, "approved"), (b"\n", 1, "open")])
def test_a_terminal_asks(team, answer, code, status):
    proposal = team.file()
    assert (on_a_terminal(team, answer, "approve", proposal), team.status_of(proposal)) == (code, status)


@posix_only
def test_a_terminal_offers_to_restate_a_stale_proposal(team):
    first, second = team.file(), team.file("Be brief.", failure="Too long")
    team.approve(first), team.approve(second), team.promote(second)
    assert on_a_terminal(team, b"y\n", "promote", first) == 1
    assert team.status_of(first) == "superseded"


def test_each_hint_on_a_draft_completes_it_in_one_step(team):
    filed = team.apex(
        "improve-skill", "greet", "--failure", "Rude", "--append", "Be kind.", "--verify", "Ask"
    ).out
    draft = re.search(r"PROP-[\w-]+", filed)[0]
    flags = (
        f"--supersedes {draft} --evidence TEXT --root-cause TEXT --patch-summary TEXT --regression-test TEXT"
    )
    for hint in (filed, team.apex("show", draft).out, team.refused("approve", draft, "--yes", code=1)):
        assert flags in hint
    team.approve(team.apex("improve-skill", "greet", *flags.split(), "--json").json["id"])


def test_what_cannot_be_approved(team):
    draft = team.propose("Rude", "--append", "Be kind.")["id"]
    assert "lacks required content: evidence, root cause" in team.refused("approve", draft, "--yes", code=1)
    assert "carries no edit" in team.refused("approve", team.file(None), "--yes", code=1)
    newer = team.file("Be kind.", "--supersedes", draft)
    assert f"superseded by {newer}" in team.refused("approve", draft, "--yes", code=1)
    assert "does not name one proposal" in team.refused("approve", "PROP-nothing", "--yes")
    assert "no direct edit" in team.refused("approve", "greet", "--yes")


def test_a_proposal_that_rests_on_a_reverted_record(team):
    mistake = team.propose("No prefix", "--mistake-only")
    proposal = team.file("Be kind.", "--mistake", mistake["id"])
    team.revert(mistake["commit"])
    assert f"rests on {mistake['id']}, which was reverted" in team.refused(
        "approve", proposal, "--yes", code=1
    )


def test_an_approval_lapses_when_evidence_comes_or_goes(team):
    proposal = team.file()
    team.approve(proposal)
    experiment = team.trial(proposal)["id"]
    filing = team.git("rev-parse", "HEAD~")
    assert f"{experiment} came after it" in team.refused("promote", proposal, code=1)
    cited = team.approve(proposal)["id"]
    team.revert(filing)
    assert team.promote(proposal)["approval"] != cited


def test_an_approval_lapses_when_its_cases_change(team):
    proposal = team.file()
    team.approve(proposal)
    team.apex("cases", "add", "greet", "--proposal", proposal, "--prompt", "Hi", "--assert", "contains:e")
    assert "other regression cases" in team.refused("promote", proposal, code=1)


def test_a_decision_on_what_has_changed_since_it_was_shown(team):
    proposal = team.file()
    seal = dossier(team.root, proposal, print).seal
    team.trial(proposal)
    with pytest.raises(Refusal, match="changed while you were looking"):
        approve(team.root, proposal, Decision(seal=seal), print)


def test_a_rejection_is_remembered_and_follows_the_bytes(team):
    proposal = team.file()
    team.approve(proposal)
    team.apex("reject", proposal, "--reason", "We use no\n## prefixes", "--yes")
    assert "Reason: We use no ## prefixes" in team.read(f"{MEMORY}/greet.md")
    assert "We use no" in team.apex("context", "greet").out
    assert "it was rejected" in team.refused("promote", proposal, code=1)
    assert "Rejected by" in team.apex("approve", proposal, "--dry-run").out
    again = team.file(failure="Put another way")
    assert "it was rejected" in team.refused("approve", again, "--yes", code=1)
    team.approve(proposal, "--override", "We do now")
    team.apex("reject", proposal, "--reason", "We use no\n## prefixes", "--yes")
    assert (team.status_of(proposal), team.findings()) == ("rejected", [])


def test_evidence_must_be_for_exactly_these_bytes_and_an_override_stands_out(team):
    team.rule(policy="evidence")
    tried, proposal = team.file(), team.file("Begin with 'fix: '.", failure="Another")
    team.trial(tried)
    team.trial(proposal, variants={"B": {"proposal": proposal, "model": "larger"}})
    assert "no experiment finds exactly these bytes" in team.refused("approve", proposal, "--yes", code=1)
    team.approve(proposal, "--override", "The release is today")
    team.promote(proposal)
    assert [row["action"] for row in team.ledger() if row.get("status") == "OVERRIDE"] == [
        "approve",
        "promote",
    ]
    assert "of evidence: The release is today" in team.apex("why", "greet").out


def test_evidence_on_a_variant_serves_the_proposal_that_is_filed_for_it(team):
    team.rule(policy="evidence")
    team.apex(
        "cases", "add", "greet", "--role", "regression", "--prompt", "Fix", "--assert", "contains:fix: "
    )
    tried = team.trial(team.file(None), variants={"B": {"append": "Begin with 'fix: '."}})
    draft = team.apex("experiment", "select", tried["id"], "B", "--reason", "It won", "--json").json[
        "proposal"
    ]
    proposal = team.apex(
        "improve-skill", "greet", "--supersedes", draft, "--root-cause", "Unsaid", "--json"
    ).json["id"]
    assert team.approve(proposal)["override"] is False
    assert team.promote(proposal)["digest"] == tried["variants"]["B"]["digest"]


def test_approver_and_proposer_differ_even_by_way_of_a_restatement(team):
    team.rule(
        policy={"distinct_approver": True, "approvers": ["tests@example.com", "Second <second@example.com>"]}
    )
    first = team.file()
    with team.acting_as("third@example.com"):
        proposal = team.file(None, "--supersedes", first, failure="Reworded")
        assert "not among the policy's approvers" in team.refused("approve", proposal, "--yes", code=1)
    assert "proposed this change" in team.refused("approve", proposal, "--yes", code=1)
    with team.acting_as("SECOND@example.com"):
        team.approve(proposal)
    assert team.promote(proposal)["created"]


@pytest.mark.parametrize("key", ["greet", "skills/*", "gr*", "skills/greet/"])
def test_a_policy_by_name_or_glob(team, key):
    team.rule(policy="observe", policies={key: "approval"})
    team.append(GREET, "Five.\n")
    team.append("plugins/git/skills/commit-message/SKILL.md", "Five.\n")
    assert {it["path"]: it["severity"] for it in team.findings()} == {
        GREET: "error",
        "plugins/git/skills/commit-message/SKILL.md": "warning",
    }
    assert "apex approve skills/greet" in team.refused("record", "greet", "--reason", "Style", code=1)


@pytest.mark.parametrize(
    "policy", ["approve", {"level": "high"}, {"frozen": "yes"}, {"signers": "x"}, {"allowed_signers": "../x"}]
)
def test_a_policy_that_is_misspelled_stops_everything(team, policy):
    team.settings(policies={"greet": policy})
    assert "apex.yaml" in team.refused("check")


def test_left_to_the_git_host(team):
    team.rule(policy={"level": "approval", "approved_by": "host"})
    team.branch()
    promoted = team.promote(team.file())
    team.append("skills/farewell/SKILL.md", "Five.\n")
    team.apex("record", "farewell", "--reason", "Style")
    assert team.apex("show", promoted["approval"], "--json").json["record"]["method"] == "host"
    assert "cannot be verified offline" in team.apex("why", "greet").out
    assert team.errors() == []


def test_a_policy_that_names_nothing_warns(team):
    team.rule(
        policies={
            "gret": "approval",
            "later/*": "approval",
            "farewell": {"locked_sections": ["farewell", "Safty"]},
        }
    )
    assert [it["message"] for it in team.findings()] == [
        "farewell has no section Safty",
        "no skill's folder or path is gret",
    ]


def test_the_approver_is_told_of_a_protected_case_that_breaks(team):
    team.ship()
    team.branch()
    case = "{id: other, prompt: Hello, assert: [{type: not-contains, value: 'fix: '}]}"
    undoing = team.file_edit(
        lambda: team.replace(GREET, "Begin with 'fix: ' always.", "Be brief."), test=case
    )
    team.trial(undoing, code=1)
    broken = "INELIGIBLE. The regression case prefix newly fails"
    assert broken in team.apex("approve", undoing, "--yes").out
    team.promote(undoing)
    assert broken in team.apex("why", "greet").out
    summary = team.root.parent / "summary.md"
    team.apex("check", "--base", "main", "--summary", summary)
    assert "case prefix newly fails" in summary.read_text()
