"""A kill that comes while git is at work."""

import signal
import subprocess
import sys

from durability.jobs.commands import PROPOSE
from durability.promises import with_users_work
from support import GREET, PROPOSALS, posix_only

pytestmark = posix_only


def assert_all_or_nothing(repo, status):
    assert repo.findings() == []
    assert repo.git("status", "--porcelain") == status
    assert repo.git("show", ":staged") == "staged"
    assert repo.glob(".git/**/*.lock") + repo.glob(".git/apex/journal*") == []
    filed = len(repo.glob(f"{PROPOSALS}/PROP-*"))
    assert filed in (0, 2)
    return bool(filed)


def kill_from_hook(repo, hook, script="kill -9 0"):
    repo.hook(hook, script)
    command = [sys.executable, "-m", "apex_refinery", *PROPOSE]
    assert (
        subprocess.run(command, cwd=repo.root, start_new_session=True, check=False).returncode
        == -signal.SIGKILL
    )
    repo.remove(f".git/hooks/{hook}")


def test_git_killed_while_it_holds_the_branch_lock(repo):
    status = with_users_work(repo)
    kill_from_hook(repo, "reference-transaction")
    assert repo.glob(".git/refs/heads/*.lock")
    assert not assert_all_or_nothing(repo, status)
    assert repo.propose()["created"]


def test_a_commit_that_outlives_the_killed_command_is_waited_for(repo):
    status = with_users_work(repo)
    kill_from_hook(repo, "pre-commit", "kill -9 $(ps -o ppid= -p $PPID); sleep 1")
    assert assert_all_or_nothing(repo, status)


def test_recovery_leaves_other_peoples_locks_and_later_edits(repo):
    kill_from_hook(repo, "pre-commit")
    locks = {".git/index.lock": "DIRC", ".git/refs/heads/main.lock": repo.head + "\n"}
    for path, content in locks.items():
        repo.remove(path) if (repo.root / path).exists() else None
        repo.write(path, content)
    repo.append(GREET, "Mine.\n")
    assert "Undid an interrupted command" in repo.apex("status").err
    assert {path: repo.read(path) for path in locks} == locks
    assert repo.read(GREET).endswith("Mine.\n")
