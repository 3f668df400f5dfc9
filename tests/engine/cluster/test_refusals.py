"""What is refused before any worker is asked."""

import socket
import subprocess
import sys

import dask.config
import distributed  # noqa: F401 - it must add its defaults before a test overrides one
import pytest

from processes.newsroom import FILE


@pytest.fixture
def nowhere():
    """A port of the test's own, on which nothing listens."""
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def refused(lab, nowhere):
    def run(address=f"tcp://{nowhere}", **changes):
        return lab.repo.refused("experiment", "run", lab.file(**changes), "--yes", "--scheduler", address)

    return run


def test_an_unreachable_scheduler_leaves_no_run(lab, refused):
    assert "Cannot reach a Dask scheduler at tcp://127.0.0.1:" in refused()
    assert not list(lab.repo.root.glob(".git/apex/runs/*/run.json"))


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:1", "127.0.0.1:99999"])
def test_what_is_no_address(refused, address):
    assert "Write tcp://HOST:PORT" in refused(address)


def test_without_the_extra(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in refused()


def test_a_process(newsroom, nowhere):
    newsroom.design(f"http://{nowhere}/v1")
    said = newsroom.refused("experiment", "run", FILE, "--yes", "--scheduler", nowhere)
    assert "A process cannot run on a cluster" in said


def test_a_live_widget(adopted, nowhere):
    design = adopted.design(side_effects="live")
    said = adopted.refused("experiment", "run", design, "--yes", "--allow-live", "--scheduler", nowhere)
    assert "A widget cannot run on a cluster" in said and not adopted.store.calls("PATCH")


def test_a_readable_path_of_the_repository(lab, refused):
    lab.repo.write("lab/data/table.csv", "a,b\n")
    said = refused(runner={"kind": "command", "command": ["cat"], "readable": ["data"]})
    assert "`runner.readable` names data" in said


def test_a_file_that_holds_the_runs_key(lab, refused, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "the-key-of-this-machine")
    lab.repo.write("lab/notes.txt", "the-key-of-this-machine\n")
    said = refused(runner={"kind": "command", "command": ["cat", "notes.txt"], "secret_env": ["MODEL_KEY"]})
    assert "notes.txt holds one of the run's keys" in said and "the-key-of" not in said


def test_a_local_run_loads_nothing_of_the_cluster(lab):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "apex_refinery",
        "experiment",
        "run",
        lab.file(),
        "--yes",
    ]
    imported = subprocess.run(command, cwd=lab.repo.root, capture_output=True, text=True, check=True).stderr
    assert "engine.run" in imported
    assert "engine.cluster" not in imported and " distributed" not in imported
