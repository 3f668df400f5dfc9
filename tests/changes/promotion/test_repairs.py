"""Each test damages the records, does what the finding's remedy says in words, and sees the finding go."""

import shutil
import subprocess

import pytest

from remedies import commands_in, follow
from support import CHANGES, GREET, LEDGER, TRACEABILITY, posix_only


def finding(team, rule, *flags):
    found = team.findings(*flags)
    assert rule in [it["rule"] for it in found], found
    return next(it for it in found if it["rule"] == rule)


def follow_remedy(team, rule, *flags, which=0, **placeholders):
    found = finding(team, rule, *flags)
    follow(team, commands_in(found["remedy"])[which], **{"FILE": found["path"]} | placeholders)
    team.commit()


def test_a_record_that_is_missing_or_altered(team):
    proposal = team.propose()["path"]
    (change,) = (it for it in team.glob(f"{CHANGES}/*") if proposal in team.read(it))
    team.branch()
    for rule, file, damage in (
        ("trace-dangling", proposal, team.remove),
        ("trace-unlinked", change, team.remove),
        ("history-partial-removal", proposal, team.remove),
        ("history-altered", proposal, lambda it: team.replace(it, "Forgot", "Lost")),
    ):
        damage(file)
        team.commit()
        follow_remedy(team, rule, "--base", "main", FILE=file, COMMIT="main")
        assert team.findings("--base", "main") == []


def test_rows_that_are_missing(team):
    undone = team.propose()
    team.revert(undone["commit"])
    team.branch()
    for rule, view, id in (
        ("trace-row-missing", TRACEABILITY, "CHG-"),
        ("history-ledger-row", LEDGER, "Forgot"),
    ):
        team.write(view, "".join(it for it in team.read(view).splitlines(keepends=True) if id not in it))
        team.commit()
        if rule == "history-ledger-row":
            # A shallow clone has no history to rebuild the row from.
            team.root = team.clone(team.root.parent / "shallow", "--depth=2").root
            team.git("branch", "main", "HEAD~")
        follow_remedy(team, rule, "--base", "main", COMMIT="main")
        assert team.findings("--base", "main") == []


def test_a_record_that_rests_on_a_reverted_one(team):
    proposal = team.propose()
    case = team.apex(
        "cases",
        "add",
        "greet",
        "--proposal",
        proposal["id"],
        "--prompt",
        "Hi",
        "--assert",
        "contains:Hi",
        "--json",
    )
    team.revert(proposal["commit"])
    assert "git revert" in finding(team, "trace-reverted")["remedy"]
    team.revert(case.json["commit"])
    assert team.findings() == []


def test_a_promotion_with_no_approval(team):
    proposal, before = team.file(), team.head
    team.append(GREET, "Mine.\n")
    team.forge("promote")
    team.git("reset", "-q", "--soft", before)
    team.commit("The edit and its record, in one commit")
    commands = commands_in(finding(team, "chain-broken")["remedy"])
    follow(team, *commands[:2], COMMIT="HEAD")
    team.commit()
    follow(team, *commands[2:], PROPOSAL=proposal)
    assert team.findings() == [] and team.status_of(proposal) == "promoted"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_an_altered_signed_approval(team, tmp_path):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    approval = team.approve(team.file(), "--key", tmp_path / "key")["path"]
    team.replace(approval, "tests@example.com", "other@example.com")
    follow_remedy(team, "chain-signature", COMMIT="HEAD")
    assert team.findings() == []


def test_copies_left_by_a_sync_client(team):
    for rule, copy in {
        "debris-conflicted-copy": "skills/greet/SKILL (conflicted copy 2026-01-05).md",
        "debris-suspected-copy": "skills/greet/SKILL (1).md",
    }.items():
        team.write(copy, team.read(GREET))
        team.remove(finding(team, rule)["path"])
        assert team.findings() == []


@posix_only
def test_a_lost_link(team):
    (team.root / "linked").symlink_to("skills/greet")
    team.commit()
    team.append(GREET, "More.\n")
    team.apex("record", "greet", "--reason", "Linked")
    (team.root / "linked").unlink()
    team.commit()
    follow_remedy(team, "drift-link", SKILL="greet")
    assert team.findings() == []
