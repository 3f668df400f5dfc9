"""An agent as the proposer of a refinement."""

import time


def test_an_agent_proposes_a_round_at_a_time_within_the_allowance(bench, agent):
    bench.configure(agents={"allowance": {"max_trials": 10}})
    asked = agent("refine_subject", skill="commit-message")["result"]
    assert asked["status"] == "needs_directive" and "Fixed it" in asked["brief"]
    assert "copies a case" in agent.refused("refine_subject", skill="commit-message", directive="Fix bug 3")

    short = agent("refine_subject", skill="commit-message", directive=bench.directive)["result"]
    assert short["status"] == "out_of_budget" and "allowance" in short["summary"]
    assert len(bench.server.requests) == 8

    bench.configure(agents={"allowance": {"max_trials": 88}})
    done = agent("refine_subject", skill="commit-message")["result"]
    assert (done["status"], done["directives"]) == ("converged", [bench.directive])
    assert done["proposal"] and len(bench.server.requests) == 88
    assert bench.directive not in bench.repo.read(f"{bench.skill}/SKILL.md")


def test_every_runner_must_come_from_the_settings(bench, agent):
    command = {"type": "command", "value": ["true"]}
    for changes, said in (
        ({"runner": bench.runner}, "spells out its runner"),
        ({"player": bench.runner}, "spells out its player"),
        ({"refine": {"proposer": bench.runner}}, "spells out its proposer"),
        ({"refine": {"criteria": [command]}}, "runs a command"),
        ({"side_effects": "live"}, "side effects"),
    ):
        assert said in agent.refused("refine_subject", skill="commit-message", source=bench.file(**changes))
    assert bench.server.requests == []


def test_it_goes_on_between_calls_and_can_be_stopped(bench, agent):
    bench.configure({"concurrency": 1})
    bench.server.delay, call = 0.5, {"skill": "commit-message", "proposer": "checks"}
    assert agent("refine_subject", wait_seconds=0, **call)["running"]
    assert "still going" in agent.refused("refine_subject", **call)
    while not bench.server.requests:
        time.sleep(0.02)
    assert not agent("stop_refinement")["running"]
    assert len(bench.server.requests) < 8

    bench.server.delay = 0
    agent("refine_subject", wait_seconds=0, **call)
    assert agent("get_refinement", wait_seconds=45)["result"]["status"] == "converged"
    assert len(bench.server.requests) == 88
