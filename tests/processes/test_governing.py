from itertools import pairwise

import pytest
import yaml

from processes.newsroom import BINDINGS, FILE, GRAPH, KEY, bpmn

CONTENT = [
    "--evidence",
    "E",
    "--root-cause",
    "R",
    "--patch-summary",
    "P",
    "--regression-test",
    "T",
    "--verify",
    "V",
]
STYLE = "flows/house-style/SKILL.md"


def propose(newsroom, path, old, new):
    newsroom.replace(path, old, new)
    filed = newsroom.propose("No sources", *CONTENT, "--from-worktree", target="briefing")
    newsroom.git("checkout", "--", "flows")
    return filed["id"]


def test_a_graph_is_governed_only_with_its_bindings_and_both_can_drift(newsroom):
    newsroom.write("flows/sketch.bpmn", newsroom.read(GRAPH))
    assert [it["path"] for it in newsroom.apex("process", "list", "--json").json["processes"]] == [GRAPH]
    assert newsroom.findings() == []
    for path in (GRAPH, BINDINGS):
        newsroom.append(path, "\n")
        assert ["briefing" in it["message"] for it in newsroom.findings()] == [True]
        newsroom.git("checkout", "--", path)


def test_a_patch_is_approved_promoted_explained_and_rolled_back(newsroom):
    before = newsroom.read(GRAPH), newsroom.read(BINDINGS)
    newsroom.replace(GRAPH, "Write the draft", "Draft it")
    newsroom.replace(BINDINGS, "max_tokens: 600", "max_tokens: 600\n  tools: [Bash]")
    newsroom.replace(BINDINGS, "output: notes", "output: notes\n    tools: [Bash]\n    model: large")
    patch = newsroom.git("diff") + "\n"
    newsroom.git("checkout", "--", "flows")
    id = newsroom.apex(
        "improve-skill", GRAPH, "--failure", "F", *CONTENT, "--patch", "-", "--json", stdin=patch
    ).json["id"]
    shown = newsroom.apex("approve", id, "--dry-run").out
    assert all(
        it in shown for it in ("research may use Bash", "`tools` of the process becomes", "research runs on")
    )
    newsroom.apex("approve", id, "--yes")
    newsroom.apex("promote", id)
    assert "Draft it" in newsroom.read(GRAPH) and newsroom.load(BINDINGS)["version"] == "1.0.1"
    assert id in newsroom.apex("why", "briefing").out
    newsroom.apex("rollback", id, "--reason", "Too much")
    assert (newsroom.read(GRAPH), newsroom.read(BINDINGS)) == before and newsroom.findings() == []


def test_a_promotion_neither_activates_a_process_nor_breaks_it(newsroom):
    newsroom.append(BINDINGS, "active: false\n")
    newsroom.apex("record", "briefing", "--reason", "Paused")
    newsroom.commit()
    waking = propose(newsroom, BINDINGS, "active: false", "active: true")
    assert "would activate it" in newsroom.refused("approve", waking, "--yes", code=1)
    endless = propose(newsroom, BINDINGS, "    max_visits: 3\n", "")
    newsroom.apex("approve", endless, "--yes")
    assert "process-unbounded" in newsroom.refused("promote", endless, code=1)


def test_evidence_stops_counting_when_a_bound_skill_changes_and_a_past_promotion_stands(newsroom, model):
    newsroom.append("apex.yaml", "policies: {flows/briefing.bpmn: evidence}\n")
    newsroom.commit()
    id = propose(newsroom, BINDINGS, "      Notes:", "      Add Sources: at the end.\n      Notes:")
    newsroom.design(model.url, cases=8, variants={"B": {"proposal": id}}, interactions={KEY: "scripted"})
    assert newsroom.run()["winner"] == "B"
    newsroom.apex("approve", id, "--yes")
    newsroom.append(STYLE, "Be kind.\n")
    assert "no experiment finds exactly these bytes" in newsroom.refused("promote", id, code=1)
    assert (
        "the bound skill house-style has changed" in newsroom.apex("approve", id, "--dry-run", code=None).out
    )
    newsroom.git("checkout", "--", STYLE)
    newsroom.apex("promote", id)
    newsroom.append(STYLE, "Be kind.\n")
    newsroom.apex("record", "house-style", "--reason", "Later")
    assert newsroom.findings() == []


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        ({"output: notes": "output: notes\n    tools: [Bash]"}, "`research` has the tool Bash"),
        (
            {"output: notes": "output: notes\n    tools: [Bash]\n    ceiling: {tools: [Bash]}"},
            "`research` has the tool Bash",
        ),
        ({"  skills: [house-style]\n  max": "  max"}, "a higher ceiling on skills"),
        ({"output: notes": "output: notes\n    skills: [greet]"}, "the skill greet"),
    ],
)
def test_a_variant_above_the_ceiling_is_refused(newsroom, model, edits, said):
    text = newsroom.read(BINDINGS)
    for old, new in edits.items():
        text = text.replace(old, new)
    newsroom.design(model.url, variants={"B": {"files": {"briefing.bindings.yaml": text}}})
    assert said in newsroom.refused("experiment", "run", FILE, "--yes", code=1)
    assert model.requests == []


def test_settings_for_a_whole_variant_are_under_the_ceiling_too(newsroom, model):
    newsroom.design(model.url, variants={"B": {"settings": {"max_tokens": 5000}}})
    assert "`draft` has 5,000 tokens" in newsroom.refused("experiment", "plan", FILE, code=1)


@pytest.mark.parametrize("limit", ["900", None])
def test_a_token_limit_that_is_no_number_is_refused(newsroom, model, limit):
    newsroom.design(model.url, variants={"B": {"settings": {"max_tokens": limit}}})
    assert "no positive number" in newsroom.refused("experiment", "plan", FILE, code=1)


def in_a_row(**steps):
    ids = ["start", *steps, "end"]
    graph = bpmn(dict.fromkeys(steps, "task"), [f"{one}>{other}" for one, other in pairwise(ids)])
    bound = {id: {"prompt": "Go", **(step or {})} for id, step in steps.items()}
    people = {id: bound.pop(id) for id in steps if steps[id] is None}
    return graph, {"tasks": bound, "people": people}


SHELL = {"tools": ["Bash"], "ceiling": {"tools": ["Bash"]}}


@pytest.mark.parametrize(
    ("before", "after"),
    [({"ask": None}, {"ask": None, "new": SHELL}), ({"a": SHELL, "old": {}}, {"a": SHELL, "new": SHELL})],
    ids=["first agent task", "renamed"],
)
def test_a_new_task_brings_no_ceiling_of_its_own(newsroom, model, before, after):
    newsroom.rewrite(*in_a_row(**before))
    graph, bindings = in_a_row(**after)
    files = {"briefing.bpmn": graph, "briefing.bindings.yaml": yaml.safe_dump(bindings)}
    newsroom.design(model.url, variants={"B": {"files": files}})
    assert "`new` has the tool Bash" in newsroom.refused("experiment", "plan", FILE, code=1)


def test_a_variant_that_would_activate_the_process_is_refused_before_anything_is_spent(newsroom, model):
    newsroom.append(BINDINGS, "active: false\n")
    newsroom.design(model.url)
    assert "B would activate" in newsroom.refused("experiment", "run", FILE, "--yes", code=1)
    assert model.requests == []


def test_a_variant_s_own_settings_are_marked_on_every_task(newsroom, model):
    variants = {"B": {"settings": {"temperature": 1}}}
    newsroom.design(model.url, cases=1, variants=variants, interactions={KEY: "scripted"})
    marked = {it["id"]: it["parts"] for it in newsroom.run()["process"]["B"]["differences"]}
    assert marked == {id: ["settings"] for id in ("research", "draft", "publish")}


def test_a_graph_alone_is_told_what_it_lacks(newsroom):
    said = newsroom.refused("process", "validate", "flows/variants/tightened.bpmn")
    assert "apex process bind flows/variants/tightened.bpmn" in said


def select(newsroom, id, *flags):
    return newsroom.apex("experiment", "select", id, "B", "--reason", "It won", "--json", *flags).json


def test_selecting_again_with_a_root_cause_completes_the_proposal(newsroom, model):
    newsroom.design(model.url, cases=8, interactions={KEY: "scripted"})
    id = newsroom.run()["id"]
    draft = select(newsroom, id)
    whole = select(newsroom, id, "--root-cause", "Never asked", "--no-regression-test", "A matter of taste")
    assert (draft["missing"], whole["missing"]) == (["root_cause"], [])
    filed = newsroom.load(f"13_skills/skill_refinery/improvement_proposals/{whole['proposal']}.yaml")
    assert (filed["supersedes"], filed["regression_test"]) == (draft["proposal"], None)
    newsroom.apex("approve", whole["proposal"], "--yes")


def test_selecting_fills_only_the_gaps_of_a_proposal_that_was_tried(newsroom, model):
    newsroom.replace(BINDINGS, "      Notes:", "      Add Sources: at the end.\n      Notes:")
    said = ("--failure", "No sources", "--evidence", "None", "--patch-summary", "Ask", "--verify", "Read")
    tried = newsroom.apex("improve-skill", "briefing", *said, "--from-worktree", "--json").json["id"]
    newsroom.git("checkout", "--", BINDINGS)
    newsroom.design(model.url, cases=8, variants={"B": {"proposal": tried}}, interactions={KEY: "scripted"})
    id = newsroom.run()["id"]
    assert select(newsroom, id)["proposal"] == tried
    gaps = ("--root-cause", "Never asked", "--regression-test", "tides")
    whole = select(newsroom, id, *gaps)
    assert whole["proposal"] != tried and not select(newsroom, id, *gaps)["created"]
    newsroom.apex("approve", whole["proposal"], "--yes")
    newsroom.apex("promote", whole["proposal"])
    assert "Add Sources:" in newsroom.read(BINDINGS)
