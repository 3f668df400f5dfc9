"""`check --base`: each way of getting a change past the policy, and the honest way beside it."""

import shutil

import pytest

from apex_refinery.changes.authority import approval_of, approval_record
from apex_refinery.repository.changes import NewRecord
from apex_refinery.repository.record_types import Approval
from apex_refinery.repository.subject_change import SubjectChange
from support import GREET, posix_only, skill_text

FAREWELL = "skills/farewell/SKILL.md"
needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def start(team, policy="approval", **keys):
    team.rule(policy=policy, **keys)
    team.branch()


def forged_approval(**claims):
    def records(workspace, accepted):
        approval = approval_of(SubjectChange(workspace, "record", accepted))
        approval = approval.replace(approver="A <tests@example.com>", waives=[]).replace(**claims)
        return [approval_record(workspace.repository, approval)]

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
    "runs no tests": lambda team: team.settings(policies={"greet": {"tests": []}}),
    "workflow is no longer required": lambda team: team.settings(workflow=False),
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


@posix_only
def test_a_link_that_is_turned_to_an_ungoverned_copy(team):
    link, copy = team.root / "loaded", "13_skills/skill_refinery/experiments/greet"
    link.symlink_to("skills/greet")
    team.commit()
    with team.ignoring_the_rules():
        team.append(GREET, "Five.\n")
        team.apex("record", "greet", "--reason", "Linked")
    start(team)
    link.unlink()
    link.symlink_to(copy)
    team.write(f"{copy}/SKILL.md", skill_text("greet") + "Unreviewed.\n")
    team.commit()
    team.fails_with("drift-added")
    team.remove(copy)
    team.refused("record", "greet", "--reason", "Tidy", code=1)
    assert "link loaded no longer leads" in team.apex("approve", "greet", "--dry-run").out
    team.forge()
    team.fails_with("policy-unapproved")


@needs_ssh
def test_an_approval_of_the_rules_cannot_be_filed_again(team):
    (key, line), (_, revoked) = team.key("tests@example.com"), team.key("former@example.com")
    team.write("signers", line)
    team.rule(policy={"level": "approval", "allowed_signers": "signers"})
    team.append("signers", revoked)
    first = team.load(team.approve("apex.yaml", "--key", key)["path"])
    team.commit()
    team.write("signers", line)
    team.commit("Revoke")
    team.branch()
    team.append("signers", revoked)
    team.forge(
        "approve",
        lambda workspace, _: [
            approval_record(workspace.repository, Approval.from_document(first).replace(reason="Again"))
        ],
    )
    team.fails_with("policy-loosened")
    team.approve("apex.yaml", "--key", key)
    assert team.errors() == []


def test_a_rollback_that_takes_a_locked_section_with_it(team):
    first = team.ship()["proposal"]
    team.ship("## Safety\n\nNever delete.")
    start(team, {"locked_sections": ["Safety"]})
    undo = ("rollback", first, "--reason", "No", "--with-later")
    assert "locked section Safety" in team.refused(*undo, code=1)
    with team.ignoring_the_rules():
        team.apex(*undo)
    team.fails_with("policy-unapproved")


@pytest.mark.parametrize("newest_goes_by", ["rollback", "revert"])
def test_undoing_promotions_one_after_another(team, newest_goes_by):
    first, second = team.ship(), team.ship("Five.")
    start(team)
    if newest_goes_by == "revert":
        team.revert(second["commit"])
    else:
        team.apex("rollback", second["proposal"], "--reason", "No")
        team.refused("rollback", first["proposal"], "--reason", "No", code=1)
    with team.ignoring_the_rules():
        team.apex("rollback", first["proposal"], "--reason", "No")
    team.fails_with("policy-")


def test_a_protected_case_that_is_stood_in_for(team):
    (case,) = team.ship()["cases"]
    start(team, "evidence")
    stand_in = "{id: prefix, prompt: Other, assert: [{type: starts-with, value: Fixed}]}"
    proposal = team.file_edit(lambda: team.replace(GREET, "fix: ", "none"), test=stand_in)
    retired = team.approve(case, "--retire", "--reason", "For a moment")
    team.trial(proposal)
    team.revert(retired["commit"])
    assert "no experiment finds" in team.refused("approve", proposal, "--yes", code=1)
    assert f"did not run the protected case {case}" in team.apex("approve", proposal, "--dry-run").out


def test_evidence_that_ran_the_protected_cases_counts(team):
    team.ship("Five.", test="{id: any, prompt: Hi, assert: [{type: contains, value: i}]}")
    start(team, "evidence")
    proposal = team.file()
    team.trial(proposal), team.approve(proposal), team.promote(proposal)
    assert team.errors() == []


def test_a_submodule_inside_a_skill(team):
    start(team)
    team.git("update-index", "--add", "--cacheinfo", f"160000,{team.head},skills/greet/scripts")
    team.fails_with("policy-loosened", "submodule")


def test_a_catalog_row_that_hides_part_of_a_skill_at_the_root(team):
    team.write("SKILL.md", skill_text("atlas"))
    team.apex("record", "--all", "--reason", "The root is a skill")
    start(team)
    team.append("18_registry/catalog.yaml", "  - {kind: note, folder: hooks, glob: '*.none'}\n")
    team.write("hooks/run.sh", "echo\n")
    team.fails_with("policy-loosened", "skill at the root")


def test_a_reverted_promotion_needs_a_new_decision(team):
    team.rule(policy="approval")
    promoted = team.ship()
    team.revert(promoted["commit"])
    proposal, revert = promoted["proposal"], team.git("rev-parse", "HEAD~")
    assert team.status_of(proposal) == "open"
    assert "was reverted" in team.refused("promote", proposal, code=1)
    team.branch("restored")
    team.revert(revert)
    team.fails_with("policy-unapproved", "put back")
    team.branch()
    team.approve(proposal), team.promote(proposal)
    assert team.errors() == []


def test_a_branch_that_is_behind_its_base(team):
    team.rule(policy="approval")
    proposal = team.file()
    team.git("branch", "work")
    team.rule(policies={"farewell": {"frozen": True}})
    team.apex("reject", proposal, "--reason", "Never", "--yes")
    team.git("switch", "-q", "work")
    assert team.findings("--base", "main") == []
    team.approve(proposal), team.promote(proposal)
    team.fails_with("policy-unapproved", "it was rejected")


def test_two_branches_that_raise_a_plugin_to_one_version(team):
    manifest = "plugins/git/.claude-plugin/plugin.json"
    team.write(manifest, '{"name": "git", "version": "1.0.0"}')
    team.commit()
    team.branch()
    team.ship(target="commit-message")
    assert team.rules("--base", "main") == set()
    team.git("switch", "-q", "main")
    team.replace(manifest, "1.0.0", "1.0.1")
    team.commit()
    team.git("switch", "-q", "work")
    assert team.rules("--base", "main") == {"policy-plugin-version"}


@pytest.mark.parametrize(
    "excluded, is_error",
    [
        (["**/refund"], True),
        (["*/payments/refund"], True),
        (["skills/payments"], True),
        (["skills/farewell", "skills/payments/refund"], True),
        (["vendor/*"], False),
    ],
)
def test_an_exclusion_answers_to_each_policy_that_it_could_reach(team, excluded, is_error):
    team.rule(policies={"skills/payments/*": "evidence"})
    team.branch()
    team.settings(skills={"exclude": excluded})
    team.commit()
    assert team.errors() == [f"policy-loosened: {excluded[-1]} is excluded"] * is_error
