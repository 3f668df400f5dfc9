import os
import sys

import pytest

from apex_refinery.repository import committer, transaction
from support import GREET, PROPOSALS, Repo, posix_only

PROPOSE = ("improve-skill", "greet", "--failure", "Forgot the name")
APEX = [sys.executable, "-m", "apex_refinery"]


def users_work(repo):
    return repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")


def test_leaves_the_users_index_and_edits_alone(repo):
    for name in ("partly", "removed", "renamed"):
        repo.write(name, f"{name}\n")
    repo.commit()
    repo.append("partly", "staged\n")
    repo.git("add", "partly")
    repo.append("partly", "unstaged\n")
    repo.git("rm", "-q", "removed")
    repo.git("mv", "renamed", "moved")
    repo.write("intended", "x\n")
    repo.git("add", "-N", "intended")
    repo.write(f"{PROPOSALS}/notes.txt", "x\n")
    before = users_work(repo)
    repo.propose()
    assert users_work(repo) == before


def test_ignores_git_variables_inherited_from_a_hook(repo, tmp_path, monkeypatch):
    other = Repo.create(tmp_path / "other")
    before = other.snapshot(with_git=True)
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(other.root / ".git"))
        patch.setenv("GIT_INDEX_FILE", str(other.root / ".git/index"))
        filed = repo.propose()
        repo.apex("sync")
    assert filed["commit"] == repo.git("rev-parse", "HEAD~")
    assert other.snapshot(with_git=True) == before


def test_settings_choose_the_default_and_the_message(repo):
    repo.replace("apex.yaml", "auto: true", "auto: false")
    repo.replace("apex.yaml", "apex: {{ summary }}", "chore({{ action }}): {{ summary }}")
    filed = repo.propose("Committed", "--commit")
    assert repo.git("log", "-1", "--format=%s", "HEAD~") == f"chore(propose): propose {filed['id']}"
    head = repo.head
    assert repo.propose("Not committed")["commit"] is None
    assert (repo.head, repo.findings()) == (head, [])


def test_branch_first_leaves_the_default_branch_alone(repo):
    repo.replace("apex.yaml", "branch_first: false", "branch_first: true")
    repo.commit()
    main = repo.head
    filed = repo.propose("First")
    repo.propose("Second")
    assert repo.git("branch", "--show-current") == f"apex/{filed['id']}"
    assert (repo.git("rev-parse", "main"), repo.git("status", "--porcelain")) == (main, "")


def test_default_branch_views_are_left_alone_on_other_branches(repo):
    repo.replace("apex.yaml", "views: everywhere", "views: default-branch")
    repo.commit()
    for branch in ("one", "two"):
        repo.git("switch", "-qc", branch, "main")
        assert repo.propose(branch)["commit"] == repo.head
        assert repo.findings("--base", "main") == []
    repo.git("switch", "-q", "main")
    repo.git("merge", "--no-edit", "one", "two")
    assert repo.findings() == []
    assert repo.apex("sync", "--check", code=1)
    assert repo.apex("sync", "--commit", "--json").json["commit"] == repo.head
    assert repo.apex("sync", "--commit", "--json").json == {"written": [], "commit": None}
    assert [row["summary"] for row in repo.ledger()[1:]] == ["one", "two"]


def test_no_identity(repo, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    repo.git("config", "user.useConfigOnly", "true")
    assert "git config user.name" in repo.refused(*PROPOSE)
    repo.apex(*PROPOSE, "--no-commit")
    assert repo.findings() == []


@pytest.mark.parametrize("operation", ["rebase", "merge"])
def test_an_operation_in_progress(repo, operation):
    for branch in ("one", "two"):
        repo.git("switch", "-qc", branch, "main")
        repo.write("clash", branch)
        repo.commit()
    assert repo.git(operation, "one", check=False).returncode
    assert f"git {operation} --continue" in repo.refused(*PROPOSE)


@posix_only
@pytest.mark.parametrize("branch_first", ["true", "false"])
def test_a_rejecting_hook_leaves_nothing_behind(repo, branch_first):
    repo.replace("apex.yaml", "branch_first: false", f"branch_first: {branch_first}")
    repo.hook("pre-commit", "echo 'No commits on Fridays' >&2; exit 1")
    said = repo.refused(*PROPOSE)
    assert all(text in said for text in ("hook rejected", "No commits on Fridays", "--no-commit"))
    assert repo.git("branch", "--show-current") == "main"


@posix_only
def test_a_hook_that_rejects_only_the_views_keeps_the_proposal(repo):
    repo.hook("commit-msg", '! grep -q views "$1"')
    result = repo.apex(*PROPOSE, "--json")
    assert (result.json["commit"], repo.findings()) == (repo.head, [])
    assert "apex sync --commit" in result.err
    repo.remove(".git/hooks/commit-msg")
    repo.apex("sync", "--commit")
    assert repo.git("status", "--porcelain") == ""


@posix_only
def test_a_hook_that_rewrites_a_record_is_a_hash_mismatch(repo):
    repo.hook("pre-commit", f'for f in {PROPOSALS}/*.md; do echo formatted >> "$f"; git add "$f"; done')
    assert "Hash mismatch" in repo.refused(*PROPOSE)


@posix_only
def test_a_hook_that_stages_everything_cannot_put_the_users_work_in_our_commits(repo):
    repo.hook("pre-commit", "git add -A")
    repo.append(GREET, "Work in progress.\n")
    repo.write("untracked", "x\n")
    repo.remove("skills/farewell")
    before = users_work(repo)
    filed = repo.propose()
    assert (users_work(repo), filed["commit"]) == (before, repo.git("rev-parse", "HEAD~"))
    assert len(repo.git("show", "--format=", "--name-only", filed["commit"]).split("\n")) == 4


def test_says_when_a_commit_lists_files_that_are_not_committed(repo):
    repo.write("04_architecture/adrs/ADR-0002-new.md", "Status: Accepted\n")
    assert "Commit 04_architecture/adrs/ADR-0002-new.md too" in repo.apex(*PROPOSE).err


@posix_only
def test_a_hook_may_run_apex_check_but_not_write(repo):
    repo.hook("pre-commit", f"'{sys.executable}' -m apex_refinery check")
    assert repo.apex(*PROPOSE).err == ""
    repo.hook("pre-commit", f"'{sys.executable}' -m apex_refinery sync")
    assert "APEX_IN_TRANSACTION" in repo.refused(*PROPOSE, "--evidence", "More")


@pytest.mark.parametrize("victim", ["record", "skill"])
def test_a_file_that_a_sync_client_changes_is_a_hash_mismatch(repo, monkeypatch, victim):
    write = transaction.write_atomically

    def write_while_syncing(path, data, **options):
        write(path, data, **options)
        if path.suffix == ".md":
            repo.append(path if victim == "record" else GREET, "From another machine.\n")

    monkeypatch.setattr(transaction, "write_atomically", write_while_syncing)
    head, said = repo.head, repo.apex(*PROPOSE, code=2).err
    assert all(text in said for text in ("Hash mismatch", "OneDrive", "rerun"))
    assert (repo.head, repo.git("status", "--porcelain")) == (
        head,
        "" if victim == "record" else f" M {GREET}",
    )


def test_somebody_elses_index_lock_is_never_removed(repo, monkeypatch):
    monkeypatch.setattr(committer, "_INDEX_WAIT_SECONDS", 0.1)
    repo.write(".git/index.lock", "DIRC")
    assert "Another git process" in repo.refused(*PROPOSE)
    assert repo.read(".git/index.lock") == "DIRC"
