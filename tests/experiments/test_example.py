"""The example experiment: on a real model where APEX_TEST_MODEL_URL gives one, and always on a stand-in."""

import os
import shutil

import pytest

from stand_in import StandIn
from support import PROJECT, Repo

URL = os.environ.get("APEX_TEST_MODEL_URL")


def verdicts(folder, url):
    shutil.copytree(PROJECT / "examples", folder)
    repo = Repo.create(folder, skills={})
    repo.apex("init", "--no-workflow")
    repo.replace("experiments/prefix.yaml", "http://127.0.0.1:8181/v1", url)
    result = repo.apex("experiment", "run", "experiments/prefix.yaml", "--yes", "--json").json
    assert repo.findings() == []
    return {name: comparison["verdict"] for name, comparison in result["comparisons"].items()}


def test_on_a_stand_in(tmp_path):
    with StandIn() as server:
        assert verdicts(tmp_path / "example", server.url) == {"B": "better", "placebo": "inconclusive"}


@pytest.mark.skipif(not URL, reason="set APEX_TEST_MODEL_URL to a server for SmolLM2-360M-Instruct")
def test_on_a_real_model(tmp_path):
    assert verdicts(tmp_path / "example", URL) == {"B": "better", "placebo": "inconclusive"}
