import json
import sys

import pytest

from durability.promises import with_users_work
from support import GREET, posix_only, skill_text

PLUGIN, MARKETPLACE = "plugins/git/.claude-plugin/plugin.json", ".claude-plugin/marketplace.json"


def recorded(team, files):
    for path, content in files.items():
        team.write(path, content)
    team.commit()
    team.apex("record", "--all", "--reason", "Set the scene")


def test_the_bytes_tried_approved_and_promoted_are_the_same(team):
    recorded(team, {GREET: skill_text("greet").replace("---\n\n", "version: 1.2.9\n---\n\n")})
    proposal, status = team.file(), with_users_work(team)
    tried, approved, promoted = team.trial(proposal), team.approve(proposal), team.promote(proposal)
    shown = team.apex("show", "greet", "--json").json
    assert (
        tried["variants"]["B"]["digest"]
        == approved["candidate"]
        == promoted["digest"]
        == shown["about"]["digest"]
    )
    assert "version: 1.2.10\n" in team.read(GREET)
    assert GREET in team.git("show", "--name-only", promoted["commit"])
    assert (team.git("status", "--porcelain"), team.findings(), team.status_of(proposal)) == (
        status,
        [],
        "promoted",
    )


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")])
def test_the_encoding_and_line_ends_stay_and_come_back(team, encoding, end):
    text = skill_text("greet").replace("---\n\n", "version: 1.0.0\n---\n\nÇa va.\n")
    original = text.replace("\n", end).encode(encoding)
    recorded(team, {GREET: original})
    promoted = team.ship("Dites « fix ».")
    wanted = (text.replace("1.0.0", "1.0.1") + "\nDites « fix ».\n").replace("\n", end).encode(encoding)
    assert (team.root / GREET).read_bytes() == wanted
    team.apex("rollback", promoted["proposal"], "--reason", "No")
    assert ((team.root / GREET).read_bytes(), team.findings()) == (original, [])


def test_mixed_line_ends_stay_as_they_are(team):
    mixed = skill_text("greet").replace("One.\n", "One.\r\n")
    recorded(team, {GREET: mixed})
    team.ship("Five.")
    assert (team.root / GREET).read_bytes() == f"{mixed}\nFive.\n".encode()


@posix_only
def test_files_are_added_and_removed_and_modes_kept(team):
    team.write("skills/greet/run.sh", "#!/bin/sh\n")
    (team.root / "skills/greet/run.sh").chmod(0o755)
    recorded(team, {"skills/greet/old/notes.md": "Old.\n"})
    before = team.git("ls-tree", "-r", "HEAD", "skills")

    def changes():
        team.remove("skills/greet/old")
        team.append("skills/greet/run.sh", "echo\n")
        team.write("skills/greet/bin/new", b"#!/bin/sh\n\0")
        (team.root / "skills/greet/bin/new").chmod(0o755)

    proposal = team.file_edit(changes)
    team.approve(proposal), team.promote(proposal)
    modes = {
        row.split("/", 2)[2]: row[:6] for row in team.git("ls-tree", "-r", "HEAD", "skills/greet").split("\n")
    }
    assert modes == {"SKILL.md": "100644", "run.sh": "100755", "bin/new": "100755"}
    assert not (team.root / "skills/greet/old").exists()
    team.apex("rollback", proposal, "--reason", "No")
    assert (team.git("ls-tree", "-r", "HEAD", "skills"), team.git("status", "--porcelain")) == (before, "")


def test_an_edit_that_still_lies_in_the_working_tree(team):
    team.append(GREET, "Five.\n")
    proposal = team.file(None, "--from-worktree")
    team.approve(proposal), team.promote(proposal)
    assert (team.git("status", "--porcelain"), team.findings()) == ("", [])
    assert team.git("show", f"HEAD:{GREET}").endswith("Five.")


def test_the_plugins_version_rises_as_shown(team):
    listed = {
        "metadata": {"version": "2.0.0"},
        "plugins": [{"name": "other", "version": "2.0.0"}, {"name": "git", "version": "2.0.0"}],
    }
    recorded(
        team, {PLUGIN: '{\r\n\t"name": "git",\r\n\t"version" : "2.0.0"\r\n}', MARKETPLACE: json.dumps(listed)}
    )
    proposal = team.file(target="commit-message")
    assert f"{PLUGIN}: 2.0.0 to 2.0.1" in team.apex("approve", proposal, "--yes").out
    team.append(MARKETPLACE, "\n")
    assert "uncommitted edits" in team.refused("promote", proposal, code=1)
    team.git("restore", MARKETPLACE)
    team.promote(proposal)
    listed["plugins"][1]["version"] = "2.0.1"
    assert (team.root / PLUGIN).read_bytes() == b'{\r\n\t"name": "git",\r\n\t"version" : "2.0.1"\r\n}'
    assert team.read(MARKETPLACE) == json.dumps(listed)
    team.apex("rollback", proposal, "--reason", "No")
    assert '"2.0.2"' in team.read(PLUGIN)


def test_new_lint_errors_are_refused_and_old_ones_are_not(team):
    recorded(team, {GREET: skill_text("greet") + "[Old](old.md)\n"})
    broken = team.file("See [this](nowhere.md).")
    team.approve(broken)
    said = team.refused("promote", broken, code=1)
    assert "nowhere.md" in said and "old.md" not in said
    assert team.ship("Five.")["created"]
    assert team.rules() == {"evidence-stale-proposal"}


def test_the_skills_tests_run_first_on_the_candidate(team):
    recorded(
        team,
        {"skills/greet/tests/test_it.py": "def test_it():\n    assert 'fix' in open('SKILL.md').read()\n"},
    )
    failing = team.file("Five.")
    team.approve(failing)
    assert "test_it.py" in team.refused("promote", failing, code=1)
    team.rule(policies={"greet": {"tests": [[sys.executable, "-c", "raise SystemExit('configured')"]]}})
    assert "configured" in team.refused("promote", failing, code=1)
    team.rule(policies=None)
    assert team.ship()["tests"] == 1


def test_expected_hashes_and_an_idempotency_key(team):
    proposal = team.file()
    team.trial(proposal)
    approved = team.approve(proposal)
    evidence = team.apex("approve", proposal, "--dry-run", "--json").json["evidence"][0]["digest"]
    for flag in ("--expect-baseline", "--expect-candidate", "--expect-evidence"):
        assert "not 0123" in team.refused("promote", proposal, flag, "0123", code=1)
    flags = (
        "--expect-baseline",
        approved["baseline"],
        "--expect-candidate",
        approved["candidate"],
        "--expect-evidence",
        evidence,
    )
    first = team.promote(proposal, *flags, "--idempotency-key", "k")
    team.apex("rollback", proposal, "--reason", "No")
    again = team.promote(proposal, *flags, "--idempotency-key", "k")
    assert (again["id"], again["created"], team.status_of(proposal)) == (first["id"], False, "rolled back")
    assert "key promoted" in team.refused("promote", team.file("Five."), "--idempotency-key", "k", code=1)
    assert "another baseline" in team.refused("promote", proposal, code=1)


def test_a_dry_run_writes_nothing(team):
    proposal = team.file()
    team.approve(proposal)
    before = team.snapshot()
    assert team.promote(proposal, "--dry-run")["files"] == [GREET]
    assert team.snapshot() == before


@pytest.mark.parametrize(("line", "merges"), [("One.", True), ("Four.", False)])
def test_a_subject_that_moved_on_is_restated_and_needs_new_evidence(team, line, merges):
    team.rule(policy="evidence")
    proposal = team.file_edit(lambda: team.replace(GREET, "Four.", "Begin with 'fix: '."))
    team.trial(proposal), team.approve(proposal)
    with team.ignoring_the_rules():
        recorded(team, {GREET: team.read(GREET).replace(line, "Moved on.")})
    assert f"--supersedes {proposal}" in team.refused("promote", proposal, code=1)
    restated = team.apex("improve-skill", "greet", "--supersedes", proposal, "--json").json["id"]
    said = team.refused("approve", restated, "--yes", code=1)
    assert ("no experiment finds" if merges else "carries no edit") in said
    if merges:
        team.trial(restated), team.approve(restated), team.promote(restated)
        assert "Moved on." in team.read(GREET) and "fix: " in team.read(GREET)


def test_a_promotion_hides_no_unrecorded_edit_and_can_be_undone(team):
    team.append(GREET, "Unrecorded.\n")
    proposal = team.file()
    assert "would hide an edit" in team.refused("approve", proposal, "--yes", code=1)
    team.apex("record", "greet", "--reason", "Style")
    team.approve(proposal)
    assert "could not be rolled back" in team.refused("promote", proposal, code=1)


def test_an_inactive_subject_stays_inactive(team):
    skill = "13_skills/active/SKILL_OLD_001"
    fields = "id: SKILL_OLD_001\ntitle: Old\nversion: 1.0.0\nstatus: deprecated\nimprovement_history: []\n"
    recorded(team, {f"{skill}.yaml": fields, f"{skill}.playbook.md": "# Old\n"})
    waking = team.file_edit(
        lambda: team.replace(f"{skill}.yaml", "deprecated", "active"), target="SKILL_OLD_001"
    )
    assert "would activate it" in team.refused("approve", waking, "--yes", code=1)
    team.ship(target="SKILL_OLD_001")
    history = [{"version": "1.0.1", "reason": "Left out the prefix"}]
    assert team.load(f"{skill}.yaml") == {
        "id": "SKILL_OLD_001",
        "title": "Old",
        "version": "1.0.1",
        "status": "deprecated",
        "improvement_history": history,
    }


@pytest.mark.parametrize("name", ["inner/notes.md", "secret.log"])
def test_an_edit_cannot_reach_outside_the_subject(team, name):
    recorded(team, {"skills/greet/inner/SKILL.md": skill_text("inner"), ".gitignore": "*.log\n"})
    team.write("../new.patch", f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+Mine now.\n")
    proposal = team.file(None, "--patch", "../new.patch")
    assert "no part of skills/greet" in team.refused("approve", proposal, "--yes", code=1)


def test_regression_cases_become_permanent_until_they_are_retired(team):
    (case,) = team.ship()["cases"]
    team.write("../other.yaml", "- {id: prefix, prompt: Anything, assert: [{type: contains, value: i}]}\n")
    breaking = team.file_edit(lambda: team.replace(GREET, "fix: ", "none"), test="None", failure="Too strict")
    result = team.trial(breaking, code=1, cases="other.yaml", split="tuning")
    assert {it["case"]: it["change"] for it in result["comparisons"]["B"]["cases"]}["prefix"] == "broken"
    weaker = (
        "cases",
        "add",
        "greet",
        "--id",
        "prefix",
        "--prompt",
        "Fix the crash",
        "--assert",
        "contains:i",
    )
    assert f"apex approve {case} --retire" in team.refused(*weaker, code=1)
    assert "No reason" in team.refused("approve", case, "--retire", "--yes")
    team.approve(case, "--retire", "--reason", "Prefixes are optional now")
    team.apex(*weaker)
    assert [it["role"] for it in team.apex("cases", "list", "greet", "--json").json["cases"]] == ["normal"]


def test_a_hook_that_rejects_the_commit_leaves_the_skill_as_it_was(team):
    proposal = team.file()
    team.approve(proposal)
    team.hook("pre-commit", "exit 1")
    assert "hook rejected" in team.refused("promote", proposal)


@pytest.mark.parametrize("status, code", [("deprecated", 1), ("beta", 0)])
def test_a_status_under_metadata_counts_where_it_is_plainly_inactive(team, status, code):
    recorded(team, {GREET: team.read(GREET).replace("\n---", f"\nmetadata:\n  status: {status}\n---", 1)})
    waking = team.file_edit(lambda: team.replace(GREET, status, "active"))
    told = team.apex("approve", waking, "--yes", code=code)
    assert ("would activate it" in told.out + told.err) == bool(code)
