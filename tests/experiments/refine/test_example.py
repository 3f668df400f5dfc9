"""The examples: on a real model where APEX_TEST_MODEL_URL gives one, and always on a stand-in."""

import os
import shutil

import pytest

from stand_in import StandIn
from support import PROJECT, Repo

URL = os.environ.get("APEX_TEST_MODEL_URL")
_NO_MODEL = pytest.mark.skipif(
    not URL, reason="set APEX_TEST_MODEL_URL to a server for SmolLM2-360M-Instruct"
)


@pytest.fixture(params=["stand-in", pytest.param("real model", marks=_NO_MODEL)])
def example(request, tmp_path):
    shutil.copytree(PROJECT / "examples", tmp_path / "example")
    repo = Repo.create(tmp_path / "example", skills={})
    repo.apex("init", "--no-workflow")
    with StandIn() as server:
        url = server.url if request.param == "stand-in" else URL
        for name in ("prefix", "count"):
            repo.replace(f"experiments/{name}.yaml", "http://127.0.0.1:8181/v1", url)
        yield repo


def refined(repo, name, code):
    result = repo.apex(
        "refine", "commit-message", "--experiment", f"experiments/{name}.yaml", "--yes", "--json", code=code
    )
    print(result.err, result.json["summary"])
    assert repo.findings() == []
    return result.json


def test_the_prefix_goes_from_failing_to_passing_on_held_out_cases(example):
    result = refined(example, "prefix", 0)

    held_out = result["held_out"]
    assert (result["status"], held_out["verdict"]) == ("converged", "better")
    assert (held_out["passed_before"], held_out["passed_after"], held_out["trials"]) == (0, 6, 6)
    assert result["proposal"]


def test_a_task_beyond_the_model_stalls(example):
    result = refined(example, "count", 1)

    assert (result["status"], result["proposal"]) == ("stalled", None)
    assert [it["outcome"] for it in result["rounds"]][-4:] == [*["rejected"] * 3, "no_directive"]
    assert "Leave counting them to a script" in result["remarks"][0]
