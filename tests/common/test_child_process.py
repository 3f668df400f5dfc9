import os
import subprocess
import sys
import time

import pytest
from filelock import FileLock

from apex_refinery.common import child_process
from support import posix_only

# A grandchild that holds a lock for as long as it lives, and a parent that waits until it does.
HOLDER = "import filelock, time\nwith filelock.FileLock('lock'): print(flush=True); time.sleep(60)"
PARENT = """
import subprocess, sys, time
argv = [sys.executable, "-c", {holder!r}]
child = subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session={apart})
child.stdout.readline()
print("holding", flush=True)
time.sleep({linger})
"""


def python(code, timeout=30, **options):
    return child_process.run([sys.executable, "-c", code], timeout=timeout, **options)


def test_input_folder_and_environment_reach_the_command(tmp_path):
    code = "import os, sys; print(input(), os.environ['WHO'], os.listdir()); sys.exit('bad')"
    (tmp_path / "here").touch()
    outcome = python(code, cwd=tmp_path, env={**os.environ, "WHO": "$HOME; x"}, stdin=b"hello\n")
    assert outcome.stdout.strip() == b"hello $HOME; x ['here']"
    assert (outcome.exit_code, outcome.stderr.strip()) == (1, b"bad")
    assert not (outcome.succeeded or outcome.timed_out or outcome.truncated)


def test_large_input_and_output_do_not_deadlock():
    data = os.urandom(3_000_000)
    echo = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"
    assert python(echo, stdin=data).stdout == data


def test_input_may_go_unread():
    assert python("pass", stdin=b"x" * 3_000_000).succeeded


def test_only_the_end_of_a_flood_is_kept():
    outcome = python("print('x' * 5_000_000, end='END')", output_limit=10)
    assert (outcome.stdout, outcome.truncated, outcome.succeeded) == (b"xxxxxxxEND", True, True)


@pytest.mark.parametrize("apart", [False, True], ids=["same session", "own session"])
def test_a_time_out_ends_the_grandchildren(tmp_path, apart):
    code = PARENT.format(holder=HOLDER, apart=apart, linger=60)
    # A busy machine may need longer to get the grandchild going.
    outcomes = (python(code, timeout=seconds, cwd=tmp_path) for seconds in (0.6, 3, 15))
    outcome = next(outcome for outcome in outcomes if b"holding" in outcome.stdout)
    assert outcome.timed_out and not outcome.succeeded
    with FileLock(tmp_path / "lock", timeout=10) as lock:
        assert lock.is_locked


@posix_only
def test_a_command_does_not_outlive_a_launcher_that_is_killed(tmp_path):
    holder = HOLDER.replace("print(", "open('holding', 'w'); print(")
    command = [sys.executable, "-c", PARENT.format(holder=holder, apart=False, linger=60)]
    launch = f"from apex_refinery.common import child_process; child_process.run({command!r}, timeout=60)"
    with subprocess.Popen([sys.executable, "-c", launch], cwd=tmp_path) as launcher:
        while launcher.poll() is None and not (tmp_path / "holding").exists():
            time.sleep(0.02)
        launcher.kill()
    assert (tmp_path / "holding").exists()
    with FileLock(tmp_path / "lock", timeout=10) as lock:
        assert lock.is_locked


def test_what_a_finished_command_left_behind_is_ended(tmp_path):
    outcome = python(PARENT.format(holder=HOLDER, apart=False, linger=0), cwd=tmp_path)
    assert outcome.succeeded
    with FileLock(tmp_path / "lock", timeout=10) as lock:
        assert lock.is_locked


@pytest.mark.parametrize("argv", [["no-such-program-anywhere"], [], [sys.executable, "a\0b"]])
def test_a_command_that_cannot_start_is_the_users_error(argv):
    with pytest.raises(child_process.CannotStart):
        child_process.run(argv, timeout=5)
