"""What an agent can and cannot do to a widget through the MCP tools."""

import json
from fnmatch import fnmatchcase

import jsonschema

from apex_refinery.agents.install.ask_rules import shell_patterns
from apex_refinery.mcp.overflow import Overflow
from apex_refinery.mcp.tool import answer
from apex_refinery.mcp.tools import all_tools
from widget_helper import PROMPT

HELP = {"site": "shop", "id": "help"}
HI = [{"role": "user", "body": "Hi"}]
GROUNDS = {
    "evidence": ["E"],
    "root_cause": "R",
    "patch_summary": "P",
    "no_regression_test": "N",
    "verify": ["V"],
}


def call(repo, name, **arguments):
    tool = all_tools()[name]
    text, result = answer(tool, arguments, repo.root, Overflow())
    if result is not None:
        jsonschema.validate(result, tool.output_schema)
    return json.loads(text)


def test_an_agent_proposes_and_only_a_persons_approval_lets_it_patch(adopted):
    assert [it["state"] for it in call(adopted, "list_widgets", site="shop")["widgets"]] == [
        "accepted",
        "ungoverned",
    ]
    asked = {**HELP, **GROUNDS, "instructions": "New.", "failure": "Curt"}
    assert "changed since" in call(adopted, "propose_widget_instructions", **asked, expect="0" * 64)["error"]
    seen = call(adopted, "show_widget", **HELP)["hash"]
    proposal = call(adopted, "propose_widget_instructions", **asked, expect=seen)["id"]
    assert "no valid approval" in call(adopted, "promote_proposal", proposal=proposal)["error"]
    assert adopted.store.config()["instructions"] == PROMPT
    adopted.apex("approve", proposal, "--yes")
    call(adopted, "promote_proposal", proposal=proposal)
    assert adopted.store.config()["instructions"] == "New."


def test_plays_use_the_allowance_and_only_committed_hosts(served):
    served.settings(agents={"allowance": {"max_trials": 1}})
    assert call(served, "play_widget", **HELP, conversation=HI)["reply"] == "own-model heard Hi"
    assert "allowance" in call(served, "play_widget", **HELP, conversation=HI)["error"]
    assert call(served, "list_experiments")["experiments"] == []
    served.append("apex.yaml", "# edited\n")
    assert "uncommitted" in call(served, "show_widget", **HELP)["error"]


def test_an_agent_refines_on_drafts_and_never_live(adopted):
    for file in (adopted.design(cases=12, rounds=1, variants=None), adopted.root.parent / "cases.yaml"):
        adopted.write(f"lab/{file.name}", file.read_text())
    asked = {"skill": "help", "source": "lab/experiment.yaml", "proposer": "checks", "wait_seconds": 45}
    assert "only play what is deployed" in call(adopted, "refine_subject", **asked)["error"]
    adopted.settings(experiments={"side_effects": "live"})
    assert "person's approval" in call(adopted, "refine_subject", **asked)["error"]
    adopted.settings(experiments=None)
    adopted.environment(plays_drafts=True)
    assert call(adopted, "refine_subject", **asked)["result"]["status"] == "converged"
    assert not adopted.store.calls("PATCH")


def test_an_agent_cannot_run_a_helper_that_it_has_edited(site):
    site.write("bin/helper.py", "print('Help | id=help | storageId=1 | site')")
    site.environment(kind="helper", command=["{python}", "bin/helper.py"])
    assert call(site, "list_widgets", site="shop")["widgets"][0]["id"] == "help"
    site.append("bin/helper.py", "\n# edited")
    assert "bin/helper.py is not committed" in call(site, "list_widgets", site="shop")["error"]


def test_an_agent_with_a_shell_must_ask_before_it_changes_a_widget():
    def asks(verb):
        return any(fnmatchcase(f"apex widget {verb} --site shop --id help", it) for it in shell_patterns())

    verbs = ("list", "show", "play", "patch-instructions", "adopt", "restore")
    assert list(filter(asks, verbs)) == ["patch-instructions", "adopt", "restore"]
