import json
import sys

import pytest
import yaml

from apex_refinery.engine.human_queue.forms import read_form
from apex_refinery.engine.sandbox.policy import probe
from processes.drawings import body, definitions, extension, node
from processes.newsroom import FILE, GRAPH
from processes.test_playing import TWIN
from support import Repo

BINDINGS = GRAPH.replace(".bpmn", ".bindings.yaml")
FORM = extension(
    '<camunda:formData><camunda:formField id="approved" type="boolean"/><camunda:formField id="limit" type="long"/></camunda:formData>'
)


def approval(form=""):
    return definitions(
        body(
            ["start>score>review>g", "g>end ${approved && points > 5}", "g>end_no"],
            node("userTask", "review", form, name="Review it"),
            node("serviceTask", "score", camunda__resultVariable="points"),
            node("exclusiveGateway", "g", default="g_end_no"),
        )
    )


def bound(newsroom, xml):
    (newsroom.root / BINDINGS).unlink()
    newsroom.write(GRAPH, xml)
    return newsroom.apex("process", "bind", GRAPH, "--json").json


def design(newsroom, model, cases, **changes):
    newsroom.design(
        model.url,
        **{"variants": TWIN, "interactions": {}, "grading": "metrics", "objective": "tokens"} | changes,
    )
    newsroom.write("flows/some.yaml", yaml.safe_dump(cases))


def traces(newsroom):
    return [it for it in newsroom.record_of(newsroom.run()["id"])["traces"] if it["variant"] == "A"]


def test_the_ordinary_approval_is_bound_and_both_ways_are_played(newsroom, model):
    drafted = bound(newsroom, approval())
    bindings = newsroom.load(BINDINGS)
    assert (bindings["people"]["review"]["sets"], bindings["tasks"]["score"]["sets"]) == (
        {"approved": "boolean"},
        {"points": "number"},
    )
    assert (
        drafted["findings"] == []
        and "people: review: Check that this is the task that sets `approved`." in drafted["fill_in"]
    )
    model.answer = lambda request: '```json\n{"points": 7}\n```'
    cases = [
        {"id": f"c{n}", "prompt": "Go", "fixtures": {"review": [it]}}
        for n, it in enumerate([True, {"approved": False}])
    ]
    design(newsroom, model, cases, interactions={"review": "scripted"})
    assert [it["ends"] for it in traces(newsroom)] == [["end"], ["end_no"]]
    assert "with FILL IN, so trials may rest on guesses" in str(
        newsroom.apex("experiment", "plan", FILE, "--json").json["warnings"]
    )
    assert '"points": {"type": "number"}' in model.requests[0].prompt
    design(
        newsroom,
        model,
        [{"prompt": "Go", "fixtures": {"review": ["maybe"]}}],
        interactions={"review": "scripted"},
    )
    assert "`approved` must be true or false" in newsroom.refused("experiment", "plan", FILE)


def test_a_person_fills_in_the_file_s_form_and_a_wrong_answer_is_not_kept(newsroom, model):
    bound(newsroom, approval(FORM))
    model.answer = lambda request: '{"points": 7}'
    design(
        newsroom, model, [{"prompt": "Go"}], interactions={"review": "grouped"}, selector={"path": "limit"}
    )
    newsroom.run()
    (bundle,) = newsroom.bundles()
    assert bundle["items"][0]["sets"] == {"approved": "boolean", "limit": "integer?"}
    assert "`approved` is missing" in newsroom.refused("experiment", "answer", bundle["id"], "all=limit: 3")
    newsroom.answer(bundle, "{approved: yes, limit: 3}")
    record = newsroom.record_of(newsroom.run()["id"])
    assert (record["traces"][0]["ends"], record["trials"][0]["output"]) == (["end"], "3")


def test_bind_overwrites_nothing_and_validate_takes_a_path_with_no_repository(tmp_path):
    folder = Repo(tmp_path)
    folder.write("a b/loan.bpmn", approval())
    assert "apex process bind" in folder.apex("process", "validate", "a b/loan.bpmn", code=2).err
    folder.apex("process", "bind", "a b/loan.bpmn")
    for path in ("a b/loan.bpmn", "a b/loan.bindings.yaml", "."):
        assert folder.apex("process", "validate", path, "--json").json == {"processes": 1, "findings": []}
    folder.write("a b/loan.bindings.yaml", "tasks: {}\n")
    assert "is left as it is" in folder.apex("process", "bind", "a b/loan.bpmn", code=2).err
    assert "`review`: it has no binding" in folder.apex("process", "validate", "a b", code=1).out
    folder.write("cut.bpmn", approval()[:200])
    assert "It is not XML" in folder.apex("process", "bind", "cut.bpmn", code=2).err
    assert not (tmp_path / "cut.bindings.yaml").exists()


def test_a_called_file_is_digested_frozen_and_its_people_are_mapped(newsroom, model):
    called = definitions(body(["start>sign>end"], node("userTask", "sign")), id="legal")
    newsroom.write("flows/parts/legal.bpmn", called)
    bound(
        newsroom, definitions(body(["start>call>end"], node("callActivity", "call", calledElement="legal")))
    )
    newsroom.apex("record", "briefing", "--reason", "Call legal")
    design(newsroom, model, [{"prompt": "Go"}])
    assert "the human task `legal/sign` of variant A has no mode" in newsroom.refused(
        "experiment", "plan", FILE
    )
    design(newsroom, model, [{"prompt": "Go"}], interactions={"legal_sign": "grouped"})
    id = newsroom.run()["id"]
    newsroom.answer(newsroom.bundles()[0], "Fine")
    newsroom.write("flows/parts/legal.bpmn", called.replace('id="sign"', 'id="sign" name="Sign"'))
    assert "briefing" in newsroom.apex("check", code=1).out
    assert "may change" in newsroom.apex("experiment", "run", id, "--yes", code=None).err
    newsroom.write("flows/parts/legal.bpmn", called)
    assert [(it["steps"], it["ends"]) for it in traces(newsroom)] == [(["legal/sign"], ["end"])]


@pytest.mark.parametrize(("concurrency", "at_once"), [(2, 2), (8, 6)])
def test_branches_run_in_parallel_within_the_concurrency(newsroom, model, concurrency, at_once):
    gateways = node("parallelGateway", "fork"), node("parallelGateway", "join")
    bound(newsroom, definitions(body(["start>fork>a>join>end", "fork>b>join", "fork>c>join"], *gateways)))
    model.delay = 0.4
    design(newsroom, model, [{"prompt": "Go"}], concurrency=concurrency)
    planned = newsroom.apex("experiment", "plan", FILE, "--json").json["projection"]["process"]["calls"]
    assert traces(newsroom)[0]["steps"] == ["a", "b", "c"]
    assert (model.most_at_once, len(model.requests)) == (at_once, planned)


def test_a_command_runs_the_file_s_script_in_the_sandbox(newsroom, model):
    if probe().sandbox == "none":
        pytest.skip("no sandbox here")
    script = node("scriptTask", "tax", "<script>total = net * 2</script>")
    bound(newsroom, definitions(body(["start>tax>end"], script)))
    newsroom.write(
        "flows/run.py",
        "import json, sys\ndata = json.load(sys.stdin)\nexec(open('script').read(), {}, data)\nprint(json.dumps(data))\n",
    )
    command = {"command": [sys._base_executable, "run.py"], "sets": {"total": "number"}}
    newsroom.write(
        BINDINGS, json.dumps({"files": ["run.py"], "variables": {"net": 1}, "commands": {"tax": command}})
    )
    design(
        newsroom, model, [{"variables": {"net": 21}}], selector={"path": "total"}, budget={"max_tokens": 1000}
    )
    assert newsroom.record_of(newsroom.run()["id"])["trials"][0]["output"] == "42"


@pytest.mark.parametrize(
    ("types", "typed", "expected"),
    [
        ({"n": "number"}, "1.5", {"n": 1.5}),
        ({"zip": "string"}, "02134", {"zip": "02134"}),
        ({"ok": "boolean"}, " Yes", {"ok": True}),
        ({"size": [1, 2]}, "2", {"size": 2}),
        ({"a.b": "list", "c": "string?"}, '{"a": {"b": [1]}}', {"a.b": [1]}),
        ({"a": ["Red", "Blue"], "n": "integer"}, "a: red\nn: 3", {"a": "Red", "n": 3}),
        ({"n": "number"}, "true", "of the type number"),
        ({"a": "string", "b": "string?"}, '{"a": "x", "c": 1}', "there is no field `c`"),
    ],
)
def test_an_answer_is_read_as_the_types_that_its_task_sets(types, typed, expected):
    if isinstance(expected, dict):
        assert read_form(types).values_typed(typed) == expected
    else:
        with pytest.raises(ValueError, match=expected):
            read_form(types).values_typed(typed)


def test_a_draft_for_variables_named_like_secrets_holds_no_credential(tmp_path):
    inputs = "".join(f'<zeebe:input source="={it}" target="auth.{it}"/>' for it in ("bearerToken", "apiKey"))
    fields = '<camunda:formData><camunda:formField id="password" type="string"/></camunda:formData>'
    xml = definitions(
        body(
            ["start>ask>login>call>end"],
            node("userTask", "ask", extension(fields)),
            node("scriptTask", "login", "<script>apiKey = fetch()</script>"),
            node("serviceTask", "call", extension(f"<zeebe:ioMapping>{inputs}</zeebe:ioMapping>")),
        )
    )
    folder = Repo(tmp_path)
    folder.write("a.bpmn", xml)
    assert folder.apex("process", "bind", "a.bpmn", "--json", code=None).json["findings"] == []
    drafted = (tmp_path / "a.bindings.yaml").read_text()
    folder.write("a.bindings.yaml", drafted.replace('apiKey: "secret:NAME"', "apiKey: hunter2"))
    assert "it holds a credential" in folder.apex("process", "validate", "a.bpmn", code=1).out
