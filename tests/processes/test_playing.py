import hashlib
import json
import sys

import pytest
import yaml

from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.sandbox.policy import probe
from apex_refinery.experiments import blind_review
from apex_refinery.processes.play.interactions import answer_in
from processes.newsroom import FILE, KEY, bpmn, model_answer
from support import FAKE_TOKEN

SCRIPTED = {KEY: "scripted"}
TWIN = {"B": {"settings": {"temperature": 1}}}


def play(newsroom, model, elements, flows, bindings, *, case=None, **design):
    """A's trial of one case, and its trace."""
    newsroom.rewrite(bpmn(elements, flows), bindings)
    newsroom.design(
        model.url,
        **{"variants": TWIN, "interactions": {}, "grading": "metrics", "objective": "tokens"} | design,
    )
    newsroom.write("flows/some.yaml", yaml.safe_dump([{"id": "c", "prompt": "tides", **(case or {})}]))
    record = newsroom.record_of(newsroom.run()["id"])
    return record["trials"][0], record["traces"][0]


def test_tasks_get_their_identity_skills_settings_and_data_and_the_report_adds_to_the_verdict(
    newsroom, model
):
    newsroom.design(model.url, interactions=SCRIPTED)
    before = newsroom.git("ls-files", "-s", "flows")
    report = newsroom.run()
    research, draft = (
        next(it for it in model.requests if role in it.system) for role in ("researcher", "writer")
    )
    assert (research.body["temperature"], research.body["max_tokens"], draft.body["max_tokens"]) == (
        0,
        300,
        600,
    )
    assert (
        draft.system.startswith("You are a writer.\n\nLead with the answer.") and "Facts on" in draft.prompt
    )
    assert {name: it["passed"] for name, it in report["variants"].items()} == {"A": 0, "B": 2, "C": 0}
    figures = report["process"]["C"]
    assert figures["chains"] == {f"{KEY}: refine > approve": 1, f"{KEY}: approve": 1}
    assert (figures["completed"], figures["repeats"], figures["effort"]["answers"]) == (2, 3, {"scripted": 3})
    assert [(it["id"], it["change"]) for it in figures["differences"]] == [
        ("tighten", "added"),
        ("to_tighten", "added"),
        ("to_review", "changed"),
    ]
    assert report["usage"]["process"]["input_tokens"] == 10 * len(model.requests)
    assert newsroom.git("ls-files", "-s", "flows") == before and newsroom.findings() == []
    recent = newsroom.apex("process", "show", "briefing", "--json").json
    assert (recent["recent"]["failed"], recent["experiments"][0]["id"]) == (2, report["id"])
    assert "## Refinement chains" in newsroom.apex("experiment", "report", "--format", "markdown").out


def test_parallel_branches_join_in_a_loop_and_json_steers_a_gateway(newsroom, model):
    model.answer = lambda it: (
        json.dumps({"done": "2" in it.prompt}) if "Judge" in it.prompt else f"<{it.prompt}>"
    )
    elements = {
        "again": "exclusiveGateway",
        "fork": "parallelGateway",
        "join": "parallelGateway",
        "g": "exclusiveGateway",
    }
    elements |= dict.fromkeys(("left", "right", "further", "End"), "task")
    flows = [
        "start>again",
        "again>fork",
        "fork>left",
        "fork>right",
        "right>further",
        "further>join",
        "left>join",
        "join>End",
        "End>g",
    ]
    tasks = {"left": {"prompt": "L {{input}}"}, "right": {"prompt": "R"}, "further": {"prompt": "{{right}}"}}
    tasks["End"] = {"prompt": "Judge {{visits.End}} {{left}} {{further}}", "format": "json", "max_visits": 3}
    trial, trace = play(
        newsroom,
        model,
        elements,
        [*flows, "g>again default", "g>end ${End.done}"],
        {"tasks": tasks},
        selector={"path": "further"},
    )
    assert (trace["steps"], trace["ends"]) == (["left", "right", "further", "End"] * 2, ["end"])
    assert trial["output"] == "<<R>>" and "Judge 2 <L tides> <<R>>" in [it.prompt for it in model.requests]


@pytest.mark.parametrize(
    ("flows", "failure"),
    [
        (["g>a default", "g>join a = 'never'"], "`a` was reached again after its 20 visits"),
        (["g>a a = 'never'", "g>join a = 'nor'"], "no condition of `g` holds"),
        (["g>end default", "g>join a = 'never'", "a>join"], "`join` waits for a branch"),
    ],
)
def test_a_process_that_cannot_end_fails_its_trial_by_name(newsroom, model, flows, failure):
    elements = {"a": "task", "g": "exclusiveGateway", "join": "parallelGateway"}
    tasks = {"tasks": {"a": {"prompt": "A", "max_visits": 20}}}
    case = {"assert": [{"type": "not-contains", "value": "x"}]}
    trial, trace = play(
        newsroom,
        model,
        elements,
        ["start>a", "a>g", *flows, "join>end"],
        tasks,
        case=case,
        grading="reference",
    )
    assert (trial["status"], trace["ends"]) == ("failed", []) and failure in trace["failure"]


def test_a_command_gets_the_task_s_tools_and_passes_files_on(newsroom, model):
    script = "import json,sys,os; r=json.load(sys.stdin); seen=os.path.exists('n.txt'); open('n.txt','w').write('n'); print(json.dumps({'output': [r['agent'], seen]}))"
    runner = {"kind": "command", "command": [sys._base_executable, "-c", script]}
    bindings = {
        "ceiling": {"tools": ["Read"]},
        "tasks": {
            "a": {"prompt": "A", "tools": ["Read"], "format": "json"},
            "b": {"prompt": "B", "format": "json"},
        },
    }
    graph = ({"a": "task", "b": "task"}, ["start>a", "a>b", "b>end"], bindings)
    if probe().sandbox == "none":
        pytest.skip("no sandbox here")
    data = json.loads(play(newsroom, model, *graph, runner=runner, objective="duration")[0]["output"])
    assert (data["a"], data["b"]) == ([{"allowed_tools": ["Read"]}, False], [{}, True])
    newsroom.design(model.url, variants=TWIN, interactions={})
    assert "cannot give a task the tool Read" in newsroom.refused("experiment", "plan", FILE)


def test_each_variant_selects_its_own_result_and_is_compared_with_a_pinned_one(newsroom, model):
    first = "Why leap years exist, in brief.\n"
    pin = "sha256:" + hashlib.sha256(first.encode()).hexdigest()
    selectors = {
        "A": {"artifact": "draft", "version": 1},
        "B": {"artifact": "draft", "version": pin},
        "C": {"artifact": "draft"},
        "D": {"path": "notes"},
    }
    newsroom.design(
        model.url,
        cases=1,
        interactions=SCRIPTED,
        variants={name: {"selector": it} for name, it in selectors.items()},
    )
    checks = [
        {"type": "same-artifact", "value": pin},
        {"type": "same-artifact", "value": pin, "file": "expected.md", "threshold": 0.8},
    ]
    newsroom.write(
        "flows/some.yaml", yaml.safe_dump([newsroom.load("flows/some.yaml")[0] | {"assert": checks}])
    )
    newsroom.write("flows/expected.md", first)
    trials = newsroom.record_of(newsroom.run()["id"])["trials"]
    assert [[it["passed"] for it in trial["checks"]] for trial in trials] == [
        [True, True],
        [True, True],
        [False, True],
        [False, False],
    ]
    assert newsroom.apex("process", "artifact", pin[:20]).out == first
    newsroom.append("flows/expected.md", "More")
    assert "now hashes to" in newsroom.refused("experiment", "plan", FILE)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"selector": {"path": "summary"}}, "Variant A has no data at `summary`"),
        ({"selector": {"artifact": "report"}}, "makes no artifact `report`"),
        ({"variants": {"B": {"without_skill": True}}}, "Variant B is no process"),
        ({"interactions": {}}, "the human task `review` of variant A has no mode"),
        (
            {"interactions": {**SCRIPTED, "legal": "scripted"}},
            "no variant has a human task with the key `legal`",
        ),
        (
            {
                "interactions": {KEY: {"mode": "ai", "personas": ["An editor"]}},
                "judge": {"kind": "openai", "model": "j"},
            },
            "The judge is never used",
        ),
    ],
)
def test_what_could_not_be_measured_does_not_start(newsroom, model, changes, said):
    newsroom.design(model.url, **changes)
    assert said in newsroom.refused("experiment", "run", FILE, "--yes") and model.requests == []


def test_ai_participants_reach_consensus_and_are_paid_for_apart_from_the_judge(newsroom, model):
    def answer(request):
        if "You grade" not in request.system:
            return model_answer(request)
        return json.dumps(
            {"rulings": [{"criterion": 1, "pass": "is 42" in request.prompt or "Briefing" in request.prompt}]}
        )

    model.answer = answer
    newsroom.append("flows/briefing.bindings.yaml", "    by: consensus\n    otherwise: refine\n")
    runners = {
        name: {
            "kind": "openai",
            "base_url": model.url,
            "model": name,
            "prices": {name: {"input": price, "output": 0}},
        }
        for name, price in (("w", 1e3), ("p", 1e4), ("j", 1e5))
    }
    design = {"runner": runners["w"], "judge": runners["j"], "variants": TWIN, "cases": 1}
    newsroom.design(model.url, **design, interactions=SCRIPTED)
    assert "consensus needs 2 votes" in newsroom.refused("experiment", "plan", FILE)
    ai = {"mode": "ai", "runner": runners["p"], "personas": ["A lenient editor"]}
    newsroom.design(model.url, **design, interactions={KEY: ai})
    assert "consensus needs 2 different ones" in newsroom.refused("experiment", "plan", FILE)
    newsroom.design(
        model.url, **design, interactions={KEY: ai | {"personas": ["A lenient editor", "A strict editor"]}}
    )
    newsroom.write(
        "flows/some.yaml",
        yaml.safe_dump([{"prompt": "Tides", "assert": [{"type": "llm-rubric", "value": "It is clear."}]}]),
    )
    figures = newsroom.run()["process"]["A"]
    assert figures["chains"] == {f"{KEY}: approve/refine > approve": 1}
    assert {role: it["cost"] for role, it in figures["usage"].items()} == {
        "process": 0.04,
        "participant": 0.4,
        "judge": 1,
    }
    assert {it.body["model"] for it in model.requests if "stand in" in it.system} == {"p"}


def test_a_fixture_is_never_reused_and_a_secret_never_stored(newsroom, model):
    model.answer = lambda request: f"{FAKE_TOKEN} {{{{ input }}}}"
    newsroom.design(model.url, cases=1, interactions=SCRIPTED, variants=TWIN)
    newsroom.write(
        "flows/some.yaml",
        yaml.safe_dump([newsroom.load("flows/some.yaml")[0] | {"fixtures": {KEY: "refine"}}]),
    )
    status = newsroom.run()
    assert (
        status["state"] == "halted" and f"the case has no fixture for visit 2 of `{KEY}`" in status["reason"]
    )
    assert "{{ input }}" in model.requests[-1].prompt
    assert not any(it.is_file() and FAKE_TOKEN.encode() in it.read_bytes() for it in newsroom.root.rglob("*"))


def test_a_selector_that_misses_what_was_made_voids_the_run_and_blind_review_gets_a_long_result_whole(
    newsroom, model
):
    model.answer = lambda request: "word " * 600 + "THE END"
    newsroom.design(
        model.url,
        cases=1,
        interactions=SCRIPTED,
        variants={"B": {"selector": {"artifact": "briefing", "version": 2}}},
    )
    report = newsroom.run()
    assert report["reasons"] == ["The result selector found nothing in any trial of B."]
    outputs = blind_review.sheet(newsroom.root, report["id"], 1, print).outputs
    assert sorted(it[-8:] for it in outputs) == ["THE END\n", "result.)"]


def test_a_spent_budget_keeps_the_calls_of_a_half_done_trial(newsroom, model):
    newsroom.design(model.url, cases=1, interactions=SCRIPTED, variants=TWIN, concurrency=1)
    stopped = newsroom.run("--max-tokens", "900")
    assert (stopped["state"], stopped["done"]) == ("out_of_budget", 0) and model.requests
    assert (
        newsroom.run("--max-tokens", "9000", source=stopped["id"])["usage"]["process"]["input_tokens"] == 80
    )
    assert len(model.requests) == 8


@pytest.mark.parametrize("reply", ["approve", " Approve.\n", '{"answer": "APPROVE"}'])
def test_a_participant_may_answer_with_the_bare_option(reply):
    assert answer_in(reply, ("approve", "deny")) == answer_in("approve", ("approve",))
    with pytest.raises(InfrastructureError, match="chose none"):
        answer_in(f"I would not {reply}", ("approve", "deny"))
