"""The gateway's meter, with real agents."""

import pytest

from agents.real import wire
from agents.real.agent_lab import KINDS, case
from agents.real.scripted_model import Shell

# Each call costs 0.1.
PRICE = {"input": 500, "output": 5000}
OWN_CALL = """python3 -c 'import json, os, urllib.request as web
call = json.dumps({"model": "gpt-6.3-astra", "input": [{"role": "user", "content": "Hi"}]}).encode()
key = {"Authorization": "Bearer " + os.environ["APEX_GATEWAY_KEY"]}
web.urlopen(web.Request("http://127.0.0.2:18080/responses", call, key)).read()'"""


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_that_never_ends_is_stopped_at_the_budget_and_resumes(agent_lab, model, kind):
    model.script(Shell("echo again"))
    runner = agent_lab.runner(kind)
    runner["prices"] = {runner["model"]: PRICE}

    result = agent_lab.run(runner, [case()], budget={"max_cost": 0.25}, concurrency=1)

    assert (result["state"], len(model.requests), agent_lab.trials) == ("out_of_budget", 3, [])
    assert "to 0.3, past its max_cost of 0.25" in result["reason"]
    model.script("Done.")
    result = agent_lab.run(runner, [case()], budget={"max_cost": 1})
    assert agent_lab.counts(result) == {"A": (1, 0, 0), "B": (1, 0, 0)}


def test_a_tools_own_call_counts_at_the_listed_price(agent_lab, model):
    model.answer = lambda request: Shell(OWN_CALL) if request.tools and not request.step else "Done."

    agent_lab.run(agent_lab.runner("codex"), [case()], budget={"max_cost": 1})

    used = agent_lab.trials[0]["usage"]["subject"]
    assert used["input_tokens"] == 3 * wire.INPUT_TOKENS and 0 < used["cost"] < 0.1
