"""Each agent on a cluster's worker, which alone holds the key."""

from contextlib import closing

import pytest

from agents.real.agent_lab import KEY, KINDS, case, contains
from agents.real.scripted_model import Shell
from engine.cluster.loopback import Dask


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with closing(Dask(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.start_workers(1, SCRIPTED_KEY=KEY)
        yield cluster


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_plays_on_a_worker(agent_lab, model, dask, kind):
    del agent_lab.environment["SCRIPTED_KEY"]
    model.answer = lambda request: "Done."
    cases = [case("Describe it.", contains("Done"))]

    result = agent_lab.run(agent_lab.runner(kind), cases, "--scheduler", dask.address)

    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}
    assert all(KEY in it.headers.get("x-api-key", it.headers.get("authorization")) for it in model.requests)
    assert KEY not in dask.logs() and not agent_lab.files_with(KEY)


def test_a_workers_agent_is_stopped_at_the_runs_budget(agent_lab, model, dask):
    model.script(Shell("echo again"))
    runner = agent_lab.runner("codex", prices={"gpt-6.3-astra": {"input": 500, "output": 5000}})

    result = agent_lab.run(
        runner, [case()], "--scheduler", dask.address, budget={"max_cost": 0.25}, concurrency=1
    )

    assert (result["state"], len(model.requests)) == ("out_of_budget", 3)
