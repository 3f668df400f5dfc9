"""`draft_cases`: the agent writes them, the pilot stays within its bounds, and a person accepts them."""

import shlex

from stand_in import DRAFTED_CASES

ASKED = {"skill": "commit-message", "cases": DRAFTED_CASES[:2]}


def test_an_agent_drafts_and_pilots_and_a_person_accepts(bench, agent):
    bench.repo.append(f"{bench.skill}/SKILL.md", f"\n{bench.directive}\n")
    brief = agent("draft_cases", skill="commit-message")["summary"]
    assert bench.directive in brief and "Fix bug 7" in brief
    before = bench.repo.snapshot()
    result = agent("draft_cases", **ASKED)
    assert [it["pilot"]["mark"] for it in result["cases"]] == ["useful", "useful"]
    assert agent("get_allowance")["allowance"]["left"]["max_trials"] == 100 - len(bench.server.requests) == 88
    assert bench.repo.snapshot() == before
    bench.repo.apex(*shlex.split(result["accept_with"])[1:])
    (path,) = bench.repo.glob(f"{bench.skill}/evals/drafted-*")
    assert "drafted by an agent" in bench.repo.read(path)


def test_the_pilot_uses_only_named_runners_and_the_allowance(bench, agent):
    assert "may use no other" in agent.refused("draft_cases", **ASKED, runner="openai:large")
    bench.configure(agents={"allowance": {"max_trials": 11}})
    assert "This needs 12 trials" in agent.refused("draft_cases", **ASKED)
    assert agent("draft_cases", **ASKED, pilot=False)["status"] == "drafted"
    assert bench.server.requests == []
