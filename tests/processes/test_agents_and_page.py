import os
from pathlib import Path

import pytest
import yaml
from mcp import types

from apex_refinery.mcp.tools import all_tools
from processes.newsroom import BINDINGS, KEY, bpmn
from support import FAKE_TOKEN
from web.conftest import HOSTILE
from web.launching import launched

SHARED = {
    "list_process_experiments": "list_experiments",
    "create_process_experiment": "create_experiment",
    "update_process_experiment": "update_experiment",
    "start_process_experiment_run": "start_experiment_run",
    "get_process_experiment_run": "get_experiment_run",
    "select_process_experiment_winner": "select_experiment_winner",
    "stop_process_experiment": "stop_experiment",
}
DESIGN = {
    "process": "briefing",
    "cases": "flows/cases.yaml",
    "rounds": 1,
    "interactions": {KEY: {"mode": "grouped", "blind": True}},
}


def configure(newsroom, model, **settings):
    runner = {"kind": "openai", "base_url": model.url, "model": "small", "retries": 0}
    newsroom.write(
        "apex.yaml",
        yaml.safe_dump(newsroom.load("apex.yaml") | {"experiments": {"runner": runner}} | settings),
    )
    newsroom.commit()


def photograph(page, name):
    if folder := os.environ.get("APEX_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_the_general_operations_are_the_same_functions():
    tools = all_tools()
    assert all(tools[name].function is tools[general].function for name, general in SHARED.items())


def test_the_example_goes_from_draft_to_promotion(newsroom, model, connect, page):
    for path in (BINDINGS, "flows/variants/sourced.yaml", "flows/variants/tightened.yaml"):
        newsroom.append(path, "active: false\n")
    newsroom.apex("record", "briefing", "--reason", "Paused")
    configure(newsroom, model, agents={"allowance": {"max_trials": 24}})
    client = types.Implementation(name="desk", version="1")
    with connect(newsroom.root, client_info=client) as agent, launched(newsroom.root) as site:
        template = agent("get_process_template", process="briefing")
        assert agent("list_process_runs", process="briefing")["runs"] == []
        id = start_the_example(agent, model, template)
        waiting = agent("list_process_experiment_interactions", id=id)["groups"]
        answer_in_the_browser(page, site, waiting[0])
        relay_the_rest(agent, id)
        assert len(model.requests) == 8 * 10 + 1
        result = agent("get_process_experiment", source=id)
        assert (result["status"]["winner"], result["baseline_hash"]) == ("B", template["hash"])
        assert result["process"]["A"]["chains"] == {f"{KEY}: approve": 7, f"{KEY}: refine > approve": 1}
        authors = [it["relayed_by"] for trace in newsroom.record_of(id)["traces"] for it in trace["answers"]]
        assert (authors.count(None), authors.count("the agent desk")) == (3, 22)
        assert agent("list_process_runs", process="briefing")["failed"] == 8
        assert [it["id"] for it in agent("list_process_experiments", skill="briefing")["experiments"]] == [id]
        look_at_the_graphs(page, site, id)
        relay_a_review(agent, id)
        past = agent("list_process_experiment_interactions", id=id)["history"]
        assert len(past) == 25 and [
            (it["label"], it["comment"]) for it in past if it["answer"] == "refine"
        ] == [("A", "Give one example.")]
        promote(agent, newsroom, id, result)
        now, promoted = (
            agent("get_process_template", process="briefing"),
            agent("get_process_experiment", source=id)["promoted"],
        )
        assert promoted == {"origin": now["origin"], "is_current": True, "version": now["version"]}
        assert [now["origin"][it] for it in ("experiment", "variant", "previous_hash", "process_hash")] == [
            id,
            "B",
            result["process_hash"],
            now["process_hash"],
        ]
        assert now["version"] != template["version"] and template["origin"]["action"] == "record"
    bindings = newsroom.load(BINDINGS)
    assert "Sources:" in bindings["tasks"]["draft"]["prompt"] and bindings["active"] is False
    assert newsroom.findings() == [] and id in newsroom.apex("why", "briefing").out


def test_a_draft_takes_cases_with_fixtures_and_a_budget_and_its_history_stays_blind(newsroom, model, connect):
    configure(newsroom, model, agents={"allowance": {"max_trials": 10}})
    case = {"prompt": "Tides", "checks": [{"type": "contains", "value": "example"}]}
    case["fixtures"] = {KEY: [{"answer": "refine", "comment": f"An example, not {FAKE_TOKEN}"}, "approve"]}
    design = {"hypothesis": "If warmer, better.", "variants": [{"settings": {"temperature": 1}}], "rounds": 1}
    design |= {"cases": [case], "concurrency": 1, "interactions": {KEY: {"mode": "scripted"}}}
    with connect(newsroom.root) as agent:
        assert "`process` is required" in agent.refused("create_process_experiment", **design)
        design["process"] = "briefing"
        assert "allowance of 10" in agent.refused(
            "create_process_experiment", **design, budget={"max_trials": 11}
        )
        draft = agent("create_process_experiment", **design, budget={"max_trials": 4})["path"]
        assert agent("plan_experiment", source=draft)["budget"]["max_trials"] == 4
        id = agent("start_process_experiment_run", source=draft)["id"]
        assert agent("get_process_experiment_run", id=id, wait_seconds=45)["variants"]["A"]["passed"] == 1
        past = agent("list_process_experiment_interactions", id=id)["history"]
        assert [(it["visit"], it["answer"]) for it in past if it["label"] == "B"] == [
            (1, "refine"),
            (2, "approve"),
        ]
        agent("update_process_experiment", path=draft, interactions=DESIGN["interactions"])
        id = agent("start_process_experiment_run", source=draft)["id"]
        agent("get_process_experiment_run", id=id, wait_seconds=45)
        newsroom.answer(newsroom.bundles()[0], "refine")
        past = agent("list_process_experiment_interactions", id=id)["history"]
        assert [(it["label"], it["answer"]) for it in past] == [("1", "refine"), ("2", "refine")]
    assert model.most_at_once == 1 and newsroom.findings() == []
    assert not any(it.is_file() and FAKE_TOKEN.encode() in it.read_bytes() for it in newsroom.root.rglob("*"))


def start_the_example(agent, model, template):
    text = template["files"]["briefing.bindings.yaml"].replace("a writer", "a careful writer")
    hypothesis = "If the writer is told to, more briefings name their sources."
    draft = agent(
        "create_process_experiment",
        **DESIGN,
        hypothesis=hypothesis,
        variants=[{"files": {"briefing.bindings.yaml": text}}],
    )["path"]
    agent(
        "update_process_experiment",
        path=draft,
        variants=[{"path": f"flows/variants/{it}"} for it in ("sourced.yaml", "tightened.bpmn")],
    )
    assert "tightened.bpmn" in agent("get_process_experiment", source=draft)["draft"] and model.requests == []
    id = agent("start_process_experiment_run", source=draft, idempotency_key="once")["id"]
    assert agent("get_process_experiment_run", id=id, wait_seconds=45)["state"] == "waiting"
    assert "allowance" in agent.refused(
        "start_process_experiment_run", source=draft, idempotency_key="another"
    )
    assert agent("stop_process_experiment", id=id)["state"] == "stopped"
    assert agent("start_process_experiment_run", source=draft, idempotency_key="once")["id"] == id
    assert agent("get_process_experiment_run", id=id, wait_seconds=45)["state"] == "waiting"
    return id


def answer_in_the_browser(page, site, group):
    page.goto(f"{site.url}experiments")
    photograph(page, "waiting")
    page.get_by_role("link", name=f"{KEY}: {group['case']}").click()
    assert page.locator(".asking header").all_inner_texts() == ["Prompt 1", "Prompt 2", "Prompt 3"]
    for card in page.locator(".asking").all():
        is_plain = card.locator("pre").inner_text().endswith("in brief.")
        assert not page.evaluate("document.querySelector('main form').checkValidity()")
        card.get_by_label("refine" if is_plain else "approve").check()
        card.get_by_label("Comment").fill("Give one example." * is_plain)
    photograph(page, "bundle")
    page.get_by_role("button", name="Send the answers").click(timeout=60_000)
    assert page.get_by_role("status").inner_text() == "Your answers are kept. The run was resumed."


def relay_the_rest(agent, id):
    while agent("get_process_experiment_run", id=id, wait_seconds=45)["state"] != "finished":
        for waiting in agent("list_process_experiment_interactions", id=id)["groups"]:
            items = agent("get_process_experiment_interaction_group", group_id=waiting["id"])["items"]
            answers = [{"label": it["label"], "answer": "approve"} for it in items]
            given = {"group_id": waiting["id"], "answers": answers, "idempotency_key": waiting["id"]}
            assert agent("submit_process_experiment_interaction", **given)["created"]
    assert not agent("submit_process_experiment_interaction", **given)["created"]


def look_at_the_graphs(page, site, id):
    page.goto(f"{site.url}experiments/{id}")
    marked = {
        name: [
            it.get_attribute("data-element")
            for it in page.locator(f"[data-variant={name}] :is(.is-added, .is-changed)").all()
        ]
        for name in "ABC"
    }
    assert marked == {"A": [], "B": ["draft"], "C": ["to_tighten", "to_review", "tighten"]}
    photograph(page, "experiment")
    page.get_by_role("link", name="As it stands now").click()
    assert "8 of 8 failed" in page.locator("main").inner_text()
    photograph(page, "process")


def relay_a_review(agent, id):
    (sheet,) = agent("list_process_experiment_comparisons", id=id, limit=1)["comparisons"]
    choice = str(1 + ["Sources" in it for it in sheet["outputs"]].index(True))
    assert sheet["authors"] == []
    agent(
        "submit_process_experiment_review",
        id=id,
        picks=[{"number": 1, "seal": sheet["seal"], "choice": choice}],
    )
    (rated,) = agent("get_experiment_report", id=id)["ratings"]
    assert (rated["relayed_by"], rated["rating"]["variant"]) == ("the agent desk", "B")


def promote(agent, newsroom, id, result):
    tool, hashes = (
        "promote_process_experiment_winner",
        {
            "expected_experiment_hash": result["experiment_hash"],
            "expected_process_hash": result["baseline_hash"],
        },
    )
    given = {"id": id, **hashes, "idempotency_key": "ship"}
    assert "Select its winner" in agent.refused(tool, **given)
    choice = {"id": id, "variant": "B", "reason": "It names sources"}
    for cause in ("A first guess", "Never asked"):  # The later selection is the one that is promoted.
        proposal = agent("select_process_experiment_winner", **choice, root_cause=cause)["proposal"]
    assert "apex approve" in agent.refused(tool, **given)
    newsroom.apex("approve", proposal, "--yes")
    for name, said in zip(hashes, ("not the hash of", "The baseline is"), strict=True):
        assert said in agent.refused(tool, **given | {name: "sha256:" + "0" * 64})
    for path, said in (
        (BINDINGS, "has changed since"),
        ("flows/house-style/SKILL.md", "bound skill house-style"),
    ):
        newsroom.append(path, "# More\n")
        assert said in agent.refused(tool, **given)
        newsroom.git("checkout", "--", path)
    assert [agent(tool, **given)["created"] for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("output: notes", "output: notes\n    model: dear", "has the model 'dear'"),
        ("temperature: 0", "web_search_options: {}", "may not give a variant this"),
    ],
)
def test_an_agent_s_bindings_keep_to_the_bounds_of_any_variant(newsroom, model, agent_in, old, new, said):
    configure(newsroom, model)
    agent, files = (
        agent_in(newsroom.root),
        {"briefing.bindings.yaml": newsroom.read(BINDINGS).replace(old, new)},
    )
    draft = agent("create_process_experiment", **DESIGN, hypothesis="If so.", variants=[{"files": files}])[
        "path"
    ]
    assert said in agent.refused("start_process_experiment_run", source=draft) and model.requests == []


def test_an_agent_assigns_nobody_raises_no_ceiling_and_resumes_no_run_of_a_person_s(
    newsroom, model, agent_in
):
    configure(newsroom, model)
    agent, start = agent_in(newsroom.root), {"source": "flows/sources.yaml"}
    spelled = {
        "mode": "ai",
        "personas": ["P"],
        "runner": {"kind": "openai", "base_url": model.url, "model": "m"},
    }
    for interaction, said in (
        ({"mode": "live", "assignees": ["Editor"]}, "Live assignments"),
        (spelled, "spelled out"),
    ):
        newsroom.design(model.url, cases=1, runner="default", interactions={KEY: interaction})
        assert said in agent.refused("start_process_experiment_run", **start)
    newsroom.design(model.url, cases=1, runner="default")
    newsroom.replace(BINDINGS, "max_tokens: 600", "max_tokens: 6000")
    assert "it sets the ceiling" in agent.refused("start_process_experiment_run", **start)
    newsroom.commit()
    newsroom.run()
    answers = [{"label": it, "answer": "approve"} for it in "123"]
    said = agent(
        "submit_process_experiment_interaction",
        group_id=newsroom.bundles()[0]["id"],
        answers=answers,
        idempotency_key="k",
    )
    assert (said["created"], said["resumed"]) == (True, False) and "A person started" in said["notes"][0]


def test_a_graph_with_no_diagram_is_laid_out_and_all_text_stays_text(newsroom, model, page, tmp_path):
    model.answer = lambda request: HOSTILE
    elements = {
        "fork": "parallelGateway",
        "a": "task",
        "b": "task",
        "join": "parallelGateway",
        "ask": "userTask",
        "g": "exclusiveGateway",
    }
    flows = ["start>fork", "fork>a", "a>join", "join>ask", "ask>g", "g>fork ask = 'again'", "g>end default"]
    graph = bpmn(elements, [*flows, "fork>b", "b>join"]).replace('id="a"', 'id="a" name="&lt;img src=x&gt;"')
    bindings = {"tasks": {"a": {"prompt": "A"}}, "people": {"ask": {"prompt": "{{ a }}", "max_visits": 2}}}
    newsroom.rewrite(graph, bindings | {"tasks": bindings["tasks"] | {"b": {"prompt": "B"}}})
    del elements["b"]
    files = {"briefing.bpmn": bpmn(elements, flows), "briefing.bindings.yaml": yaml.safe_dump(bindings)}
    newsroom.design(model.url, cases=1, variants={"B": {"files": files}}, interactions={"ask": "grouped"})
    newsroom.run()
    (bundle,) = newsroom.bundles()
    with launched(newsroom.root) as site:
        kept = site.post(f"bundles/{bundle['id']}", 400, **{"answer-A": "<b>Long words</b>"}).main
    assert "no answer for B" in kept and "&lt;b&gt;Long words" in kept and "<img" not in kept
    newsroom.answer(bundle, "Fine")
    id = newsroom.run()["id"]
    newsroom.apex("experiment", "report", "--output", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    photograph(page, "report")
    assert (
        page.locator("img").count() == 0
        and "<img src=x>" in page.locator("[data-variant=A] svg").text_content()
    )
    assert page.locator("[data-variant=A] .node.is-removed").get_attribute("data-element") == "b"
    lefts = [
        page.locator(f"[data-variant=A] .node[data-element={it}]").bounding_box()["x"]
        for it in ("start", "a", "ask", "end")
    ]
    assert lefts == sorted(set(lefts))
    newsroom.apex("redact", id, "--reason", "Private")
    assert (
        "Fine" not in str(newsroom.record_of(id))
        and newsroom.apex("experiment", "report", "--format", "html").out
    )
