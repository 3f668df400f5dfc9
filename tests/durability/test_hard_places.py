"""The writes at which a fault is hardest to survive. These are tried whatever the stride."""

import os
import shlex
import stat
import threading

import pytest

from apex_refinery.engine.sandbox.policy import accept_no_sandbox, no_sandbox_accepted
from durability import faults
from durability.faults import FULL, KILL, STAYS_FULL
from durability.jobs import prepared
from durability.promises import Ordeal
from durability.world import World
from support import Repo, apex_in, posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

# The last such write, its fault, and whether the next command then finds the job done.
PLACES = {
    "improve-skill": [
        ("git commit", FULL, True),
        ("git update-index", FULL, True),
        ("write atlas/.git/apex/commit/next", KILL, True),
    ],
    "status, finishing a killed promotion": [("git commit", FULL, True)],
    "sync --commit": [("write atlas/18_registry", KILL, True), ("git update-index", STAYS_FULL, True)],
    "sync --write": [("write atlas/18_registry", FULL, True)],
    "redact": [("rmtree atlas/.git/apex/originals", KILL, True)],
    "redact, an experiment": [("rmtree atlas/.git/apex/runs", KILL, True)],
    "widget restore": [
        ("write atlas/18_registry/changes", KILL, True),
        ("remove atlas/.git/apex/widget", KILL, True),
    ],
    "lint --fix": [("write", KILL, False)],
    "plan": [("write home", FULL, False), ("write out", KILL, False)],
    "check --summary": [("write", FULL, False)],
    "experiment report --output": [("write", FULL, False)],
    "process artifact --output": [("write", FULL, False)],
}


@pytest.mark.parametrize("name", PLACES)
def test_a_fault_there(name, request, tmp_path):
    ordeal = Ordeal(prepared(name, request), tmp_path)
    for write, fault, is_done in PLACES[name]:
        assert ordeal.suffer(ordeal.at(write), fault) == is_done, write


def test_a_run_that_dies_before_it_begins_is_an_error(request, tmp_path):
    job = prepared("mcp, start_experiment_run", request)
    outcome = faults.run(job.action, tmp_path, 1, KILL, in_background=True)
    assert outcome.code == 2 and "ended without a result" in outcome.said
    job.repo.apex(*shlex.split(outcome.said.split("`")[1])[1:], code=1)
    assert job.result() == ["inconclusive"]


def test_settings_with_a_second_name_survive_a_full_disk(repo, home):
    mine, settings = 'model = "mine"\n', home / ".codex/config.toml"
    Repo(home).write("dotfile.toml", mine)
    settings.parent.mkdir()
    settings.hardlink_to(home / "dotfile.toml")

    def install():
        return repo.apex("install", "codex", "--user", code=None)

    world = World(home, repo)
    nth = faults.run(install, home).writes.index("write .codex/config.toml") + 1
    world.restore()
    outcome = faults.run(install, home, nth, FULL)
    assert (outcome.code, outcome.writes[-1], settings.read_text()) == (2, "write .codex/config.toml", mine)
    assert install().code == 0 and "apex" in (home / "dotfile.toml").read_text()


def test_what_a_kill_leaves_in_a_skill_is_no_drift(repo):
    repo.write("skills/greet/.apex.tmp", "Ha")
    repo.write("skills/greet/.0123abcd.apex.tmp", "Ha")
    assert repo.findings() == []


def test_an_output_goes_through_a_link_or_a_pipe(repo, out):
    (out / "kept.md").touch(0o600)
    (out / "link.md").symlink_to("kept.md")
    repo.apex("check", "--summary", out / "link.md")
    assert (out / "link.md").is_symlink() and stat.S_IMODE((out / "kept.md").stat().st_mode) == 0o600
    os.mkfifo(out / "pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append((out / "pipe").read_text()), daemon=True)
    reader.start()
    repo.apex("check", "--summary", out / "pipe")
    reader.join(10)
    assert piped == [(out / "kept.md").read_text()] != [""]


def test_state_outside_git_is_ignored_after_a_full_disk(out):
    def retry():
        return apex_in(out, "retry", "--task", "Sum", "--prompt-only", "--failure", "AssertionError")

    nth = next(n for n, it in enumerate(faults.run(retry, out).writes, 1) if it.startswith("write"))
    Repo(out).remove(".apex")
    assert faults.run(retry, out, nth, FULL).code == 2
    retry()
    assert (out / ".apex/.gitignore").read_text() == "*\n"


def test_accepting_no_sandbox_after_a_torn_line(out):
    environment = {"XDG_STATE_HOME": str(out)}
    accept_no_sandbox(environment).write_text("half-a-na")
    accept_no_sandbox(environment)
    assert no_sandbox_accepted(environment)
