"""Kill a command at each of its writes, and see the next command find all of it or none."""

import errno
import itertools
import os
import signal
import subprocess
import sys

import pytest

from support import GREET, PROPOSALS, Repo, apex_in, posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

PROPOSE = ("improve-skill", "greet", "--failure", "Forgot the name")
_WRITES = ("os.rename", "os.remove", "os.link", "os.rmdir", "shutil.copyfile")
_WRITING_GIT = {"commit", "update-index", "read-tree", "update-ref"}


def _is_write(event, arguments):
    if event == "open":
        return bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)) and not isinstance(arguments[0], int)
    if event == "subprocess.Popen":
        return not _WRITING_GIT.isdisjoint(arguments[1]) or arguments[1][1:3] == ["symbolic-ref", "-m"]
    return event in _WRITES


def interrupted(repo, command, nth, fault="kill"):
    """Run `command` in a child that dies, or finds the disk full, at its nth write. False if it has fewer."""
    child = os.fork()
    if child == 0:
        writes = itertools.count(1)

        def audit(event, arguments):
            if _is_write(event, arguments) and "/cache/" not in str(arguments[0]) and next(writes) == nth:
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        sys.addaudithook(audit)
        code = apex_in(repo.root, *command).code
        os._exit(code + (10 if next(writes) > nth else 0))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL, 10, 12), f"exit {code} at write {nth}"
    return code != 0


def with_users_work(repo):
    repo.write("staged", "staged\n")
    repo.git("add", "staged")
    repo.append("staged", "unstaged\n")
    return "AM staged"


def assert_all_or_nothing(repo, status):
    assert repo.findings() == []
    assert repo.git("status", "--porcelain") == status
    assert not status or repo.git("show", ":staged") == "staged"
    assert repo.glob(".git/**/*.lock") + repo.glob(".git/apex/journal*") == []
    filed = len(repo.glob(f"{PROPOSALS}/PROP-*"))
    assert filed in (0, 2)
    return bool(filed)


@pytest.mark.parametrize("branch_first", ["false", "true"])
def test_killing_improve_skill_at_each_write(repo, tmp_path, branch_first):
    repo.replace("apex.yaml", "branch_first: false", f"branch_first: {branch_first}")
    repo.commit()
    status, outcomes = with_users_work(repo) if branch_first == "false" else "", []
    for nth in itertools.count(1):
        trial = repo.copy(tmp_path / str(nth))
        if not interrupted(trial, PROPOSE, nth):
            break
        outcomes.append(assert_all_or_nothing(trial, status))
        assert len(trial.git("branch").split("\n")) == 1 + (outcomes[-1] and branch_first == "true")
    assert outcomes == sorted(outcomes), "there is one commit point"
    assert min(outcomes.count(True), outcomes.count(False)) > 10


def test_a_full_disk_at_each_write(repo, tmp_path):
    status = with_users_work(repo)
    for nth in itertools.count(1):
        trial = repo.copy(tmp_path / str(nth))
        if not interrupted(trial, PROPOSE, nth, fault="full"):
            break
        assert_all_or_nothing(trial, status)
    assert nth > 20


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_killing_the_recovery_too(repo, tmp_path, hook):
    status = with_users_work(repo)
    kill_from_hook(repo, hook)
    for nth in itertools.count(1):
        trial = repo.copy(tmp_path / str(nth))
        if not interrupted(trial, ["status"], nth):
            break
        assert assert_all_or_nothing(trial, status) == (hook == "post-commit")
    assert nth > 5


def test_killing_init_at_every_fifth_write(tmp_path):
    start = Repo.create(tmp_path / "start")
    for nth in itertools.count(1, 5):
        trial = start.copy(tmp_path / str(nth))
        if not interrupted(trial, ["init", "--no-workflow"], nth):
            break
        trial.apex("init", "--no-workflow")
        assert (trial.findings(), trial.git("status", "--porcelain"), len(trial.ledger())) == ([], "", 1)
    assert nth > 100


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
