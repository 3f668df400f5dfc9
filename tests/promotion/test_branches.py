"""`check --base`: each way of getting a change past the policy, and the honest way beside it."""

import shutil

import pytest

from apex_refinery.checks.demands import Step
from apex_refinery.governance.authorising import approval_of, approval_record
from apex_refinery.store.changes import NewRecord
from support import GREET, skill_text

FAREWELL = "skills/farewell/SKILL.md"
needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def start(team, policy="approval", **keys):
    team.rule(policy=policy, **keys)
    team.branch()


def forged_approval(**claims):
    def records(inspection, accepted):
        values = approval_of(Step(inspection, "record", accepted)) | {
            "approver": "A <tests@example.com>",
            "waives": [],
        }
        record = approval_record(inspection.repository, values | claims)
        accepted["approval"] = record.id
        return [record]

    return records


def test_the_honest_chain_passes_from_a_fresh_clone_and_is_summarised(team, tmp_path):
    start(team, "evidence")
    proposal = team.file(failure="No prefix <script> | [x](http://e.example)\n# Heading")
    experiment = team.trial(proposal)["id"]
    team.approve(proposal), team.promote(proposal)
    fresh = team.clone(tmp_path / "fresh")
    assert fresh.findings("--base", "origin/main", "--summary", "../summary.md") == []
    summary = fresh.read("../summary.md")
    assert all(
        it in summary
        for it in ("## Apex: passes", "### greet: promotion", f"fixed in {experiment}", "tests@example.com")
    )
    assert r"\<script\> \| \[x\]" in summary and "\n# Heading" not in summary


def test_an_edit_after_approval(team):
    start(team)
    promoted = team.ship()
    team.append(GREET, "And more.\n")
    team.fails_with("drift-edited")
    team.forge(approval=promoted["approval"])
    team.fails_with("policy-unapproved")
    assert "chain-broken" in team.rules()


@pytest.mark.parametrize("action", ["record", "init", "promote", "rollback"])
def test_a_change_with_no_approval(team, action):
    start(team)
    team.append(GREET, "Mine.\n")
    team.forge(action)
    team.fails_with("policy-unapproved", "no approval")
    team.apex("check", "--base", "main", "--summary", "../summary.md", code=1)
    assert "policy-unapproved" in team.read("../summary.md")


@pytest.mark.parametrize("change", ["edit", "add", "move", "delete"])
def test_a_direct_change_that_is_approved(team, change):
    start(team)
    {
        "edit": lambda: team.append(GREET, "Five.\n"),
        "add": lambda: team.write("skills/new/SKILL.md", skill_text("new")),
        "move": lambda: team.git("mv", "skills/greet", "plugins/git/skills/greet"),
        "delete": lambda: team.remove("skills/greet"),
    }[change]()
    team.refused("record", "--all", "--reason", "Style", code=1)
    team.approve("new" if change == "add" else "greet")
    team.apex("record", "--all", "--reason", "Style")
    team.commit()
    assert team.findings("--base", "main") == []


@pytest.mark.parametrize("cites", [True, False])
def test_evidence_for_other_bytes(team, cites):
    start(team, "evidence")
    proposal = team.file()
    team.trial(proposal)
    evidence = team.apex("show", team.approve(proposal)["id"], "--json").json["record"]["evidence"]
    team.append(GREET, "Other bytes.\n")
    team.forge(records=forged_approval(evidence=evidence if cites else []))
    team.fails_with("policy-unapproved", "for other bytes" if cites else "no experiment finds")


def test_a_hand_written_verdict(team):
    start(team, "evidence")
    proposal = team.file("A placebo.")
    result = team.trial(proposal, code=1)
    honest = team.read(result["path"])
    text = honest.replace("verdict: inconclusive", "verdict: better").replace("winner: null", "winner: B")
    team.git("reset", "-q", "--hard", "HEAD~2")
    team.forge("experiment", lambda *_: [NewRecord("experiment", result["id"], result["path"], text)])
    assert "no experiment finds" in team.refused("approve", proposal, "--yes", code=1)
    with team.ignoring_the_rules():
        team.approve(proposal), team.promote(proposal)
    team.fails_with("evidence-verdict")
    team.fails_with("policy-unapproved", "no experiment finds")


def test_an_approval_replayed_on_a_twin(team):
    team.write("twin/greet/SKILL.md", team.read(GREET))
    team.apex("record", "--all", "--reason", "A copy")
    start(team)
    promoted = team.ship(target="skills/greet")
    team.write("twin/greet/SKILL.md", team.read(GREET))
    team.forge(
        "promote", approval=promoted["approval"], proposal=promoted["proposal"], cases=promoted["cases"]
    )
    team.fails_with("policy-unapproved", "it is about skills/greet")


def test_an_approval_replayed_after_its_rollback(team):
    team.rule(policy="approval")
    promoted, text = team.ship(), team.read(GREET)
    team.apex("rollback", promoted["proposal"], "--reason", "No")
    team.branch()
    team.write(GREET, text)
    team.forge(
        "promote", approval=promoted["approval"], proposal=promoted["proposal"], cases=promoted["cases"]
    )
    team.fails_with("policy-unapproved", "another baseline")


def test_a_branch_that_names_the_git_host_as_its_approver(team):
    start(team)
    with team.ignoring_the_rules(policy={"approved_by": "host"}):
        team.promote(team.file())
    team.fails_with("policy-unapproved", "leaves to the git host")


def test_a_proposer_who_approves(team):
    start(team, {"level": "approval", "distinct_approver": True})
    with team.ignoring_the_rules():
        team.ship()
    team.fails_with("policy-unapproved", "proposed this change")


@needs_ssh
def test_signatures(team):
    (key, line), (other, _) = team.key("tests@example.com"), team.key("tests@example.com")
    team.write("signers", line)
    start(team, {"level": "approval", "allowed_signers": "./signers"})
    proposal = team.file()
    assert "no key is named" in team.refused("approve", proposal, "--yes", code=1)
    assert "could not be signed" in team.refused("approve", proposal, "--yes", "--key", "nowhere")
    assert "not from a key" in team.refused("approve", proposal, "--yes", "--key", other, code=1)
    team.git("config", "gpg.format", "ssh")
    team.git("config", "user.signingKey", key)
    approved = team.approve(proposal, "--reason", "Private")
    team.promote(proposal)
    team.apex("redact", approved["id"], "--reason", "Asked to")
    assert team.findings("--base", "main") == []
    assert "verified against signers" in team.apex("why", "greet").out
    team.replace(approved["path"], "waives: []", "waives: [frozen]")
    assert "chain-signature" in team.rules()


@needs_ssh
@pytest.mark.parametrize("signed", [True, False])
def test_a_branch_that_adds_its_own_approver(team, signed):
    (_, line), (own, own_line) = team.key("lead@example.com"), team.key("tests@example.com")
    team.write("signers", line)
    start(team, {"level": "approval", "allowed_signers": "signers"})
    team.append("signers", own_line)
    team.fails_with("policy-loosened", "gains a key for tests@example.com")
    assert "not from a key" in team.refused("approve", "apex.yaml", "--yes", "--key", own, code=1)
    proposal = team.file()
    with team.ignoring_the_rules():
        team.approve(proposal, *["--key", own] * signed), team.promote(proposal)
    team.fails_with("policy-unapproved", "not from a key" if signed else "not signed")


LOOSENINGS = {
    "from approval to record": lambda team: team.settings(policy="record"),
    "of greet goes": lambda team: team.settings(policies={"greet": "observe"}),
    "admits other approvers": lambda team: team.replace(
        "apex.yaml", "- tests@", "- me@example.com\n  - tests@"
    ),
    "skills/greet is no longer governed": lambda team: team.settings(skills={"exclude": ["skills/greet"]}),
    "future/* is excluded": lambda team: team.settings(skills={"exclude": ["future/*"]}),
    "policy-unapproved goes from error to off": lambda team: team.settings(
        rules={"policy-unapproved": "off"}
    ),
    "this schema changes": lambda team: team.write("26_schemas/records/approval.schema.json", "{}"),
    "kept elsewhere": lambda team: team.replace("18_registry/catalog.yaml", "SEL-*", "*SEL-*"),
}


@pytest.mark.parametrize("what", LOOSENINGS)
def test_a_branch_that_loosens_the_rules(team, what):
    start(team, {"level": "approval", "approvers": ["tests@example.com"]})
    LOOSENINGS[what](team)
    team.commit()
    team.fails_with("policy-loosened", what)
    with team.acting_as("me@example.com"):
        team.refused("approve", "apex.yaml", "--yes", code=1)
    assert what in team.apex("approve", "apex.yaml", "--yes").out
    assert team.errors() == []
    team.settings(rules={"chain-broken": "off"})
    team.fails_with("policy-loosened")


def test_tighter_rules_need_no_approval_and_looser_ones_do_not_help_the_branch(team):
    start(team)
    team.rule(policy={"level": "evidence", "frozen": True})
    assert team.findings("--base", "main") == []
    team.rule(policy="record")
    team.approve("apex.yaml")
    team.append(GREET, "Mine.\n")
    team.apex("record", "greet", "--reason", "Allowed now")
    team.fails_with("policy-unapproved")


def test_a_skill_that_is_hidden_from_git(team):
    start(team)
    team.write(".gitignore", "skills/greet\n")
    team.git("rm", "-rq", "--cached", "skills/greet")
    with team.ignoring_the_rules():
        team.apex("record", "--all", "--reason", "Gone")
    team.fails_with("policy-unapproved", "greet")


@pytest.mark.parametrize("policy", ["record", "approval"])
def test_a_revert_that_drops_a_rejection(team, policy):
    team.rule(policy=policy)
    rejected = team.apex("reject", team.file(), "--reason", "Never", "--yes", "--json").json
    team.branch()
    team.revert(rejected["commit"])
    team.fails_with("policy-removal", "drops the rejection")
    team.approve(rejected["id"], "--removal", "--reason", "It was meant for another")
    assert team.errors() == []
    assert "Never" in team.apex("memory", "greet").out


def test_a_revert_that_drops_a_protected_case(team):
    proposal = team.file()
    added = team.apex(
        "cases", "add", "greet", "--proposal", proposal, "--prompt", "Hi", "--assert", "contains:e", "--json"
    ).json
    team.approve(proposal), team.promote(proposal)
    team.branch()
    team.revert(added["commit"])
    team.fails_with("policy-removal", "drops the protected case")


def test_a_retirement_by_someone_who_may_not_approve(team):
    (case,) = team.ship()["cases"]
    start(team, "record", policies={"greet": {"approvers": ["lead@example.com"]}})
    with team.ignoring_the_rules():
        team.approve(case, "--retire", "--reason", "In my way")
    team.fails_with("policy-unapproved", "not among the policy's approvers")


@pytest.mark.parametrize(("policy", "passes"), [("record", True), ("approval", False)])
def test_a_revert_that_drops_bad_news(team, policy, passes):
    team.rule(policy=policy)
    team.trial(team.file("A placebo."), code=1)
    team.branch()
    team.revert("HEAD~")
    assert (team.errors() == []) is passes


def test_two_promotions_merged_into_text_that_nobody_evaluated(team):
    start(team)
    for name, line in (("work", "One."), ("other", "Four.")):
        team.git("switch", "-qC", name, "main")
        proposal = team.file_edit(lambda line=line: team.replace(GREET, line, "Changed."), failure=line)
        team.approve(proposal), team.promote(proposal)
    team.git("merge", "--no-edit", "work", check=False)
    team.apex("sync", "--write")
    team.commit()
    assert team.read(GREET).count("Changed.") == 2
    team.fails_with("drift-merged", base="work")
    assert "apex approve" in team.refused("record", "greet", "--reason", "Merged", code=1)
    team.approve("greet")
    team.apex("record", "greet", "--reason", "Merged")
    assert team.findings("--base", "work") == team.findings("--base", "main") == []


def test_a_frozen_subject(team):
    promoted = team.ship()
    start(team, "record", policies={"greet": {"frozen": True}})
    proposal = team.file("Five.")
    assert "greet is frozen" in team.refused("approve", proposal, "--yes", code=1)
    assert "greet is frozen" in team.refused("rollback", promoted["proposal"], "--reason", "No", code=1)
    with team.ignoring_the_rules():
        team.approve(proposal), team.promote(proposal)
    team.fails_with("policy-unapproved", "frozen")
    team.branch("reverted")
    team.revert(promoted["commit"])
    team.fails_with("policy-removal")
    team.branch("overridden")
    team.approve(promoted["proposal"], "--rollback", "--override", "It broke production")
    team.apex("rollback", promoted["proposal"], "--reason", "No")
    assert team.errors() == []


def test_locked_sections(team):
    team.append(GREET, "\n## Safety\n\nNever guess.\n\n### More\n\nAsk.\n\n## Style\n\nShort.\n")
    team.apex("record", "greet", "--reason", "Sections")
    start(team, {"locked_sections": ["safety"]})
    team.ship("Shorter.")
    loosening = team.file_edit(lambda: team.replace(GREET, "Ask.", "Go on."))
    assert "locked section safety" in team.refused("approve", loosening, "--yes", code=1)
    team.replace(GREET, "Short.", "Brief.")
    team.apex("record", "greet", "--reason", "Outside the lock")
    team.commit()
    assert team.errors() == []
    team.replace(GREET, "## Safety", "```\n## Safety")
    team.refused("record", "greet", "--reason", "Only a fence", code=1)
    team.forge()
    team.fails_with("policy-unapproved")


def test_records_that_vouch_for_each_other(team):
    start(team)
    team.write("skills/new/SKILL.md", skill_text("new"))
    team.forge()
    first = team.ledger()[-1]["id"]
    team.replace(
        f"18_registry/changes/{first}.yaml", "  kind: skill\n", f"  kind: skill\n  parents: [{first}]\n"
    )
    team.fails_with("chain-broken", "its own ancestor")


def test_a_false_rollback(team):
    team.rule(policy="approval")
    promoted = team.ship()
    team.branch()
    team.append(GREET, "Mine.\n")
    team.forge("rollback", undoes=[promoted["id"]], proposal=promoted["proposal"])
    team.fails_with("policy-unapproved")
    assert "chain-broken" in team.rules()
