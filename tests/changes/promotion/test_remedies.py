"""Each test provokes a finding or a refusal, runs the commands that were printed, and sees it go."""

import re
import threading
import time
from pathlib import PurePosixPath

import pytest

from remedies import commands_in, follow
from support import GREET, LEDGER, Repo, skill_text

CASE = "{id: prefix, prompt: Fix the crash, assert: [{type: starts-with, value: 'fix: '}]}"
LINE = "Begin with 'fix: ' always."


@pytest.fixture(scope="module")
def _light(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("light") / "atlas")
    repo.apex("init", "--light", "--install-from", "apex-refinery @ git+https://example.com/apex@0123abc")
    return repo


@pytest.fixture(params=["full", "light"])
def either(request, team, tmp_path):
    if request.param == "light":
        team.root = request.getfixturevalue("_light").copy(tmp_path / "light").root
    return team


def settle(team, rule, *flags, **placeholders):
    """SKILL and PROPOSAL are what the finding's path shows."""
    finding = next(it for it in team.findings(*flags) if it["rule"] == rule)
    values = {"SKILL": finding["path"], "PROPOSAL": PurePosixPath(finding["path"]).stem} | placeholders
    commands = commands_in(finding["remedy"])
    assert commands, finding["remedy"]
    follow(team, *commands, **values)
    team.commit()
    assert rule not in team.rules(*flags)


def refusal(team, *arguments):
    said = team.apex(*arguments, "--json", code=None).json
    return commands_in(said["remedy"])


def name_a_runner(team):
    runner = {"kind": "openai", "base_url": team.server.url, "model": "small"}
    team.rule(experiments={"runner": runner, "rounds": 10})


def test_drift(either):
    for rule, provoke in {
        "drift-edited": lambda: either.append(GREET, "More.\n"),
        "drift-added": lambda: either.write("skills/new one/SKILL.md", skill_text("new-one")),
        "drift-moved": lambda: either.git("mv", "skills/farewell", "farewell"),
        "drift-deleted": lambda: either.remove("farewell"),
    }.items():
        provoke()
        settle(either, rule)
    assert not any(it.startswith("drift") for it in either.rules())


def test_views(team):
    for rule, provoke in {
        "registry-missing": lambda: team.remove(LEDGER),
        "registry-edited": lambda: team.replace(
            "13_skills/skills.registry.yaml", "skills/greet", "skills/meet"
        ),
        "registry-conflicted": lambda: team.append(LEDGER, "<<<<<<< ours\n=======\n>>>>>>> theirs\n"),
    }.items():
        provoke()
        team.commit()
        settle(team, rule)
    assert team.findings() == []


def test_missing_files(either):
    for path in (*either.glob(".github/workflows/*"), *either.glob("**/personas/*.*")[:1]):
        either.remove(path)
        either.commit()
        settle(either, "structure-missing")
    assert either.findings() == []


def test_a_stale_proposal(either):
    stale = either.file()
    either.replace(GREET, "One.", "First.")
    either.apex("record", "greet", "--reason", "Clearer")
    either.commit()
    assert refusal(either, "approve", stale, "--yes") == [
        f"apex improve-skill skills/greet --supersedes {stale}"
    ]
    settle(either, "evidence-stale-proposal", SKILL="greet")
    (fresh,) = {PurePosixPath(it).stem for it in either.glob("**/improvement_proposals/*.yaml")} - {stale}
    (approved,) = follow(either, *refusal(either, "promote", fresh))
    follow(either, *commands_in(approved))
    assert all(it in either.read(GREET) for it in ("First.", LINE))


def test_a_damaged_record(either):
    either.file()
    either.append(either.glob("**/improvement_proposals/*.yaml")[0], "{")
    follow(either, refusal(either, "record", "--all", "--reason", "Any")[0])
    assert either.findings() == []


def test_an_edit_and_a_looser_rule_under_approval(either):
    either.rule(policy="approval")
    either.branch()
    either.append(GREET, "More.\n")
    (approved,) = follow(either, *refusal(either, "record", "greet", "--reason", "More"))
    follow(either, *commands_in(approved))
    either.rule(policy="record")
    settle(either, "policy-loosened", "--base", "main")
    assert either.errors() == []


def test_drift_under_a_strict_policy(either):
    either.write("skills/greet/evals/cases.yaml", "- {prompt: Hi, assert: [{type: contains, value: it}]}")
    name_a_runner(either)
    either.rule(policy="tested")
    either.branch()
    either.append(GREET, "More.\n")
    settle(either, "drift-edited", "--base", "main")
    assert either.errors() == []


def test_a_removal_under_approval(either):
    commit = either.propose()["commit"]
    either.rule(policy="approval")
    either.branch()
    either.revert(commit)
    settle(either, "policy-removal", "--base", "main")
    assert either.errors() == []


def test_an_unapproved_change(either):
    either.rule(policy="approval")
    either.branch()
    either.append(GREET, "More.\n")
    with either.ignoring_the_rules():
        commit = either.apex("record", "greet", "--reason", "More", "--json").json["commit"]
    (finding,) = (it for it in either.findings("--base", "main") if it["rule"] == "policy-unapproved")
    assert commands_in(finding["remedy"])[0] == "git revert"
    either.revert(commit)
    (approved,) = follow(either, *refusal(either, "record", "greet", "--reason", "More"))
    follow(either, *commands_in(approved))
    assert either.errors() == []


def test_a_superseded_decision(team):
    adr = "04_architecture/adrs/ADR-0090-tone.md"
    team.write(adr, "---\nid: ADR-0090\ntitle: Tone\nstatus: accepted\n---\n\n# Tone\n")
    team.apex("sync", "--write")
    team.commit()
    team.file()
    team.replace(adr, "accepted", "superseded")
    settle(team, "truth-superseded-adr", SKILL="greet")


def test_two_recorded_edits_that_merge(either):
    either.rule(views="default-branch")
    for branch, word in (("first", "One."), ("second", "Four.")):
        either.branch(branch)
        either.replace(GREET, word, f"{word} Indeed.")
        either.apex("record", "greet", "--reason", "Firmer")
        either.commit()
    either.git("merge", "--no-edit", "first")
    settle(either, "drift-merged")
    assert either.errors() == []


def test_a_retirement_that_a_refusal_asks_for(team):
    (case,) = team.ship()["cases"]
    follow(team, *refusal(team, "redact", case, "--reason", "Private"))
    team.apex("redact", case, "--reason", "Private")


@pytest.mark.parametrize("later_edit", ["", "Be brief.\n"])
def test_an_edit_in_the_working_tree_goes_from_draft_to_promotion_in_place(either, later_edit):
    name_a_runner(either)
    either.append(GREET, f"\n{LINE}\n")
    draft = either.apex("improve-skill", "greet", "--failure", "No prefix", "--from-worktree")
    either.append(GREET, later_edit)
    edited = either.read(GREET)
    (command,) = (it for it in commands_in(draft.out) if "--supersedes" in it)
    (filed,) = follow(either, command.replace("--regression-test TEXT", "--regression-test CASE"), CASE=CASE)
    id = re.search(r"Filed (\S+)\.", filed)[1]
    assert either.apex("experiment", "run", id, "--yes", "--json").json["winner"] == "B"
    assert either.apex("approve", id, "--dry-run", "--json").json["evidence"]
    either.approve(id)
    either.promote(id)
    assert (either.read(GREET), either.git("status", "--porcelain"), either.findings()) == (edited, "", [])


def test_a_result_is_filed_only_on_the_branch_that_started_the_run(team, monkeypatch):
    name_a_runner(team)
    team.branch()
    has_switched = threading.Event()
    monkeypatch.setattr(team.server, "answer", lambda request: has_switched.wait(60) and "Fixed it")
    id = team.apex("experiment", "run", team.file(), "--yes", "--detach", "--json").json["id"]
    team.git("switch", "-q", "main")
    head, result = team.head, team.root / ".git/apex/runs" / id / "result.json"
    has_switched.set()
    for _ in range(600):
        if not result.read_text():
            time.sleep(0.1)
    assert "git switch work" in result.read_text()
    assert team.head == head
    back, again = commands_in(team.apex("experiment", "status", id, code=None).out)
    assert refusal(team, "experiment", "run", id, "--yes") == [back]
    follow(team, back)
    assert f"{again} --yes" in commands_in(team.apex("status").out)
    follow(team, again, code=None)
    assert team.apex("experiment", "status", id, "--json").json["state"] == "finished"
    assert team.git("rev-parse", "main") == head


@pytest.mark.parametrize(
    ("policy", "has_same_bytes"),
    [("record", True), ("approval", True), ("evidence", True), ("record", False)],
)
def test_a_backport(team, policy, has_same_bytes):
    name_a_runner(team)
    team.rule(policy=policy, views="default-branch")
    team.git("branch", "release")
    first = team.file("Be warm.", failure="Cold")
    team.approve(first, *["--override", "Untried"] * (policy == "evidence"))
    team.promote(first)
    if has_same_bytes:
        team.apex("rollback", first, "--reason", "Too warm")
    team.branch()
    fix = team.file()
    team.apex("experiment", "run", fix, "--yes")
    team.approve(fix)
    team.promote(fix)
    team.git("reset", "-q", "--soft", "main")
    team.commit("The fix, squashed")
    team.branch("backport", "release")
    team.git("cherry-pick", "-X", "theirs", "work")
    if not has_same_bytes:
        team.fails_with("given on another baseline", base="release")
        return
    settle(team, "drift-missing-parent", "--base", "release")
    assert team.errors("release") == []


def test_status_leads_an_edit_through_prove_and_approve(team):
    name_a_runner(team)
    team.write("skills/greet/evals/cases.yaml", "- {prompt: Hi, assert: [{type: contains, value: it}]}")
    team.rule(policy="tested")
    team.branch()
    team.append(GREET, "More.\n")
    for command in ("apex prove --reason TEXT", "apex approve skills/greet"):
        assert team.apex("status", "--json").json["next"][0]["command"] == command
        follow(team, command)
    assert team.errors() == []
