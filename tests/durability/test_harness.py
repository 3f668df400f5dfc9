"""The harness catches a careless writer."""

import os
import subprocess

import pytest

from durability import processes
from durability.faults import FAULTS, FULL, KILL
from durability.promises import Job, Ordeal, Spending, with_users_work
from support import Result, posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


def operation(repo, call, **promise):
    def action():
        try:
            call()
        except OSError as error:
            return Result(2, "", str(error))
        return Result(0, "", "")

    with_users_work(repo)
    return Job(repo, action, **promise)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_torn_file(repo, out, tmp_path, fault):
    ordeal = Ordeal(operation(repo, lambda: (out / "a").write_text("Whole."), is_atomic=False), tmp_path)
    with pytest.raises(AssertionError, match="half written"):
        ordeal.suffer(ordeal.at("write out/a"), fault)
    assert (out / "a").read_text() == "Who"


def test_half_of_an_action(repo, out, tmp_path):
    def write():
        for name in "ab":
            with open(out / name, "w") as file:
                os.fsync(file.fileno())

    ordeal = Ordeal(operation(repo, write), tmp_path)
    assert ordeal.writes == [f"{call} out/{name}" for name in "ab" for call in ("create", "fsync", "close")]
    for nth in (2, 3, 4):
        with pytest.raises(AssertionError, match=r"out/[ab]: mode"):
            ordeal.suffer(nth, FULL)


def test_a_call_that_is_charged_only_afterwards(repo, out, tmp_path):
    def spend():
        (out / "called").mkdir()
        (out / "charged").mkdir()

    spending = Spending(lambda: len([*out.glob("called")]), lambda: len([*out.glob("charged")]))
    ordeal = Ordeal(operation(repo, spend, spending=spending), tmp_path)
    with pytest.raises(AssertionError, match="1 calls, 0 charged"):
        ordeal.suffer(ordeal.at("charged"), KILL)


def test_an_orphan(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_SECONDS_TO_END", 0.1)
    with pytest.raises(AssertionError, match="left a process running"):
        Ordeal(operation(repo, lambda: subprocess.Popen(["sleep", "3"])), tmp_path)
