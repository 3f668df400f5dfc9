import shutil
import subprocess

import pytest
import yaml

from support import GREET

CONTENT = ["--evidence", "Seen", "--root-cause", "Unsaid", "--patch-summary", "Say it"]
CONTENT += ["--regression-test", "Ask again", "--verify", "Read it"]


def status(repo, id):
    return next(
        it["status"] for it in repo.apex("list", "proposals", "--json").json["items"] if it["id"] == id
    )


def set_policy(repo, **policy):
    repo.write("apex.yaml", yaml.safe_dump(repo.load("apex.yaml") | {"policy": policy}))
    repo.commit()


def approve(site, id, status=200, **form):
    return site.post(
        f"proposals/{id}/approve", status, **{"seal": site.get(f"proposals/{id}").seal} | form
    ).main


def test_a_proposal_shows_its_growth_and_the_plugin_version(study, site):
    repo, path = study.repo, "plugins/git/skills/commit-message/SKILL.md"
    repo.write("plugins/git/.claude-plugin/plugin.json", '{"name": "git", "version": "1.2.0"}\n')
    repo.commit()
    repo.replace(path, "description:", "allowed-tools: Bash\ndescription:")
    id = repo.propose("Cannot run git", *CONTENT, "--from-worktree", target="commit-message")["id"]
    repo.git("restore", path)
    shown = site.get(f"proposals/{id}").main
    assert "Bash" in shown.partition("It grows in capability")[2].partition("</ul>")[0]
    assert "1.2.0 → <b>1.2.1</b>" in shown and "No experiment has tried" in shown


def test_an_approval_holds_only_for_what_was_shown(study, site):
    seal = site.get(f"proposals/{study.proposal}").seal
    study.run_again(rounds=1)
    refused = approve(site, study.proposal, 409, seal=seal, reason="Kept for <me>")
    assert "changed while you were looking" in refused and "Kept for &lt;me&gt;" in refused
    approve(site, study.proposal, 409, seal="")
    site.post(f"proposals/{study.proposal}/approve", 400)
    assert status(study.repo, study.proposal) == "open"


def test_the_page_follows_the_policy(study, site):
    id = study.repo.propose("Forgot the name", *CONTENT, "--append", "Use the name.")["id"]
    set_policy(study.repo, level="approval", distinct_approver=True)
    assert "You cannot approve" in approve(site, id, 409, override="Even so")
    set_policy(study.repo, level="evidence")
    assert "Override and approve" in approve(site, id, 409)
    assert status(study.repo, id) == "open"
    assert "by override" in approve(site, id, override="It is urgent")
    study.repo.apex("promote", id)
    history = site.get("history", skill="skills/greet").main
    assert "It is urgent" in history and "Use the name." in study.repo.read(GREET)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="no ssh-keygen on PATH")
def test_a_signed_policy_gets_a_signature_or_nothing(study, site, tmp_path):
    repo, key = study.repo, tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key], check=True)
    repo.write("signers", f"tests@example.com {key.with_suffix('.pub').read_text()}")
    set_policy(repo, level="approval", allowed_signers="signers")
    assert "no key is named" in approve(site, study.proposal, 409)
    repo.git("config", "gpg.format", "ssh"), repo.git("config", "user.signingKey", str(key))
    assert "Approved, signed" in approve(site, study.proposal)


def test_a_draft_cannot_be_approved_and_a_rejection_needs_its_reason(study, site):
    id = study.repo.propose("Only a hunch")["id"]
    shown = site.get(f"proposals/{id}").main
    assert "You cannot approve it now" in shown and "no edit yet" in shown
    site.post(f"proposals/{id}/reject", 400, seal="", objection=" ")
    site.post(f"proposals/{id}/reject", seal="", objection="Not a real failure")
    assert status(study.repo, id) == "rejected"
    assert "Not a real failure" in study.repo.apex("memory", "greet").out
