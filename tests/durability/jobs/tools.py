"""The MCP tools that write, each called on a real server."""

import pytest
import yaml

from apex_refinery.engine.sandbox.policy import probe
from apex_refinery.mcp.overflow import Overflow
from apex_refinery.mcp.tool import answer
from apex_refinery.mcp.tools import MODULES, all_tools
from durability import faults, processes
from durability.jobs.commands import a_talk, approved, edited_on_a_branch, inbox_texts, with_a_suite
from durability.jobs.runs import hold_until_stopped, states, until, waiting
from durability.jobs.table import job, own_process
from durability.promises import Spending
from failures.capture.talk import Talk
from stand_in import DRAFTED_CASES

DESIGN = {
    "skill": "greet",
    "hypothesis": "If told, it obeys.",
    "variants": [{"append": "Begin with 'fix: '."}],
}
CHECKS = [{"type": "contains", "value": "it"}]
HELP = {"site": "shop", "id": "help"}
WAIT = {"wait_seconds": 45}


def _talking(repo, name, talk, **promise):
    group = next(it for it in MODULES if name in all_tools([it]))
    return own_process(repo, lambda: processes.over_mcp(repo.root, group, talk), **promise)


def _tool(repo, name, arguments, **promise):
    return _talking(repo, name, lambda call: call(name, **arguments), **promise)


def _ask(repo, name, **arguments):
    """In this process, and with no fault."""
    text, result = answer(all_tools()[name], arguments, repo.root, Overflow())
    assert result is not None, text
    return result


def _allowance(repo, calls):
    def charged():
        allowance = _ask(repo, "get_allowance")["allowance"]
        return allowance["limits"]["max_trials"] - allowance["left"]["max_trials"]

    return Spending(calls, charged)


def _paid(repo, server):
    return _allowance(repo, lambda: len(server.requests))


@job("mcp, file_proposal", points=0)
def _(repo):
    return _tool(repo, "file_proposal", {"skill": "greet", "failure": "Forgot the name"})


@job("mcp, promote_proposal", points=0)
def _(team):
    return _tool(team, "promote_proposal", {"proposal": approved(team)})


@job("mcp, save_memory", points=0)
def _(repo):
    return _tool(repo, "save_memory", {"title": "Names matter", "learned": "Use them", "skill": "greet"})


@job("mcp, add_case", points=0)
def _(repo):
    return _tool(repo, "add_case", {"skill": "greet", "prompt": "Hi", "checks": CHECKS})


@job("mcp, skill_refinement_plan", points=0)
def _(repo):
    plan = {"skill": "greet", "skillPackagePath": "skills/greet", "outputPath": "plan.md", "overwrite": True}
    _ask(repo, "skill_refinement_plan", **plan, failure="An earlier failure")
    plan["failure"] = "Forgot the name"
    return _tool(repo, "skill_refinement_plan", plan, is_atomic=False, may_repeat=("greet.md",))


@job("mcp, capture_failures", points=0)
def _(repo):
    a_talk(repo.root)
    return _tool(repo, "capture_failures", {"path": "talk.jsonl"}, is_atomic=False, result=inbox_texts(repo))


@job("mcp, sort_turns", points=1)
def _(repo):
    Talk(repo.root / "talk.jsonl").corrected("Ada has a name, you know.")
    (turn,) = _ask(repo, "capture_failures", path="talk.jsonl")["doubtful"]
    return _tool(repo, "sort_turns", {"corrections": [turn["id"]]}, is_atomic=False, result=inbox_texts(repo))


@job("mcp, retry_task", points=0)
def _(repo):
    def is_counted():
        return bool(repo.glob(".git/apex/retry/*.count"))

    step = {"task": "Sum", "failure": "AssertionError: 1 != 5"}
    return _tool(repo, "retry_task", step, is_atomic=False, result=is_counted)


@job("mcp, create_experiment", points=1)
def _(repo):
    return _tool(
        repo, "create_experiment", DESIGN | {"cases": [{"prompt": "Hi", "checks": CHECKS}]}, is_atomic=False
    )


@job("mcp, update_experiment", points=1)
def _(repo):
    path = _ask(repo, "create_experiment", **DESIGN)["path"]
    return _tool(repo, "update_experiment", {"path": path, "rounds": 5}, is_atomic=False)


def _starting(team, **promise):
    start = {"source": _ask(with_a_suite(team), "create_experiment", **DESIGN)["path"], "rounds": 1}
    promise |= {"result": states(team), "spending": _paid(team, team.server)}
    return _tool(team, "start_experiment_run", start, **promise)


@job("mcp, start_experiment_run", points=1)
def _(team):
    return _starting(team)


@job("mcp, start_experiment_run, in the background", points=1)
def _(team):
    return _starting(team, in_background=True)


def _held(team, model):
    team.server = model
    hold_until_stopped(model, team)
    return with_a_suite(team, cases="abcdefghijkl")


def _has_begun(repo):
    until(lambda: any('"hold"' in repo.read(it) for it in repo.glob(".git/apex/**/log.jsonl")))


@job("mcp, stop_experiment", points=0)
def _(team, model):
    path = _ask(_held(team, model), "create_experiment", **DESIGN)["path"]

    def start_and_stop(call):
        with faults.spared():
            id = call("start_experiment_run", source=path, rounds=1)["id"]
        call("stop_experiment", id=id)

    return _talking(team, "stop_experiment", start_and_stop, result=states(team), stops_a_run=True)


@job("mcp, select_experiment_winner", points=0)
def _(team):
    choice = {"id": team.trial(team.file())["id"], "variant": "B", "reason": "It won"}
    return _tool(team, "select_experiment_winner", choice)


@job("mcp, test_skills", points=1)
def _(team):
    def has_a_result():
        return "passed" in team.apex("list", "skills").out

    promise = {"is_atomic": False, "result": has_a_result, "spending": _paid(team, team.server)}
    return _tool(with_a_suite(team), "test_skills", {"skills": ["greet"]}, **promise)


@job("mcp, prove_edits", points=0)
def _(team):
    spending = _paid(team, team.server)
    return _tool(edited_on_a_branch(team), "prove_edits", {"reason": "Style"}, spending=spending)


@job("mcp, draft_cases", points=1)
def _(team):
    def drafts():
        return len(team.glob(".git/apex/*drafts/[!.]*"))

    asked = {"skill": "farewell", "cases": DRAFTED_CASES[:1]}
    promise = {"is_atomic": False, "result": drafts, "spending": _paid(team, team.server)}
    return _tool(with_a_suite(team), "draft_cases", asked, **promise)


def _with_a_router(team, script):
    if probe().sandbox == "none":
        pytest.skip("needs a sandbox")
    team.write("skills/greet/tests/routing.json", '{"should_trigger": ["hello"]}')
    router = {"kind": "command", "command": ["sh", "-c", script], "reports": ["skills"]}
    team.rule(agents={"runners": {"router": router}})
    return team


def _can_read_the_allowance(team):
    return lambda: _ask(team, "get_allowance")


@job("mcp, skill_eval_run", points=0)
def _(team):
    _with_a_router(team, """echo '{"output": "ok", "skills_used": ["greet"]}'""")

    def evaluate(call):
        if (routing := call("skill_eval_run", skillPath="greet")["routing"])["status"] != "pass":
            raise processes.ToolFailed(routing)

    return _talking(
        team, "skill_eval_run", evaluate, keeps_no_result=True, holds=_can_read_the_allowance(team)
    )


@job("mcp, stop_skill_eval_run", points=0)
def _(team):
    _with_a_router(team, "sleep 600")  # It must not outlive the server.

    def start_and_stop(call):
        with faults.spared():
            id = call("skill_eval_run", skillPath="greet", wait_seconds=0)["id"]
            _has_begun(team)
        call("stop_skill_eval_run", id=id)

    return _talking(team, "stop_skill_eval_run", start_and_stop, holds=_can_read_the_allowance(team))


@job("mcp, refine_subject", points=1)
def _(team):
    def refine(call):
        result = call("refine_subject", skill="greet", **WAIT)["result"]
        if result["status"] != "needs_directive":
            raise processes.ToolFailed(result)

    failing = [{"id": it, "prompt": it, "assert": [{"type": "contains", "value": "fix: "}]} for it in "abcd"]
    with_a_suite(team).write("skills/greet/evals/cases.yaml", yaml.safe_dump(failing))
    team.commit()
    return _talking(team, "refine_subject", refine, keeps_no_result=True, spending=_paid(team, team.server))


@job("mcp, stop_refinement", points=0)
def _(team, model):
    def start_and_stop(call):
        with faults.spared():
            call("refine_subject", skill="greet", wait_seconds=0)
            _has_begun(team)
        call("stop_refinement")

    promise = {"keeps_no_result": True, "holds": _can_read_the_allowance(team)}
    return _talking(_held(team, model), "stop_refinement", start_and_stop, **promise)


@job("mcp, play_widget", points=1)
def _(served):
    play = HELP | {"conversation": [{"role": "user", "body": "Hi"}]}
    spending = _allowance(served, lambda: len(served.store.calls("POST")))
    return _tool(served, "play_widget", play, keeps_no_result=True, spending=spending)


@job("mcp, propose_widget_instructions", points=0)
def _(adopted):
    asked = HELP | {"instructions": "Be kind.", "failure": "Curt", "expect": adopted.widget("show")["hash"]}
    return _tool(adopted, "propose_widget_instructions", asked)


@job("mcp, submit_process_experiment_interaction", points=0)
def _(newsroom, model):
    bundle = waiting(newsroom, model)
    answers = [{"label": it["label"], "answer": "approve"} for it in bundle["items"]]
    given = {"group_id": bundle["id"], "answers": answers, "idempotency_key": "once"}
    return _tool(
        newsroom, "submit_process_experiment_interaction", given, result=lambda: len(newsroom.bundles())
    )


@job("mcp, submit_process_experiment_review", points=0)
def _(team):
    id = team.trial(team.file(), rounds=1, code=None)["id"]
    (sheet,) = _ask(team, "list_process_experiment_comparisons", id=id)["comparisons"]
    picks = [{"number": 1, "seal": sheet["seal"], "choice": "tie"}]
    return _tool(team, "submit_process_experiment_review", {"id": id, "picks": picks})


@job("mcp, promote_process_experiment_winner", points=0)
def _(team):
    id = team.trial(team.file())["id"]
    team.approve(_ask(team, "select_experiment_winner", id=id, variant="B", reason="It won")["proposal"])
    result = _ask(team, "get_process_experiment", source=id)
    hashes = {"experiment_hash": result["experiment_hash"], "process_hash": result["baseline_hash"]}
    return _tool(team, "promote_process_experiment_winner", {"id": id, **hashes, "idempotency_key": "ship"})
