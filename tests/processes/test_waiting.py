import subprocess
import sys
import threading

import yaml

from apex_refinery.engine.human_queue.prompts import HumanPrompt, WaitingTrial
from apex_refinery.engine.human_queue.queue import groups_of
from processes.newsroom import BINDINGS, FILE, KEY, bpmn, model_answer
from support import FAKE_TOKEN, posix_only

TWIN = {"B": {"settings": {"temperature": 1}}}
ME = "Apex tests <tests@example.com>"


def refused(newsroom, bundle, *arguments, code=2):
    return newsroom.refused("experiment", "answer", bundle["id"], *arguments, "--no-resume", code=code)


def test_a_blind_bundle_needs_an_answer_for_each_variant_and_each_lands_on_its_own(newsroom, model):
    newsroom.design(model.url, cases=8)
    id = newsroom.run()["id"]
    bundles = newsroom.bundles()
    first = bundles[0]
    assert [it["label"] for it in first["items"]] == ["1", "2", "3"] and "variant" not in str(bundles)
    assert len({["Sources" in it["prompt"] for it in bundle["items"]].index(True) for bundle in bundles}) > 1
    assert "no answer for 3" in refused(newsroom, first, "1=approve", "2=approve")
    assert "prompts differ" in refused(newsroom, first, "all=approve", code=1)
    assert "'yes' is no option of 2" in refused(newsroom, first, "1=approve", "2=yes", "3=deny")
    for bundle in bundles:
        answers = [
            f"{it['label']}={'deny' if 'Tightened' in it['prompt'] else 'approve'}" for it in bundle["items"]
        ]
        newsroom.apex(
            "experiment", "answer", bundle["id"], *answers, *["--no-resume"] * (bundle is not bundles[-1])
        )
    assert newsroom.settled(id)["winner"] == "B"
    ends = {
        name: it["ends"]
        for name, it in newsroom.apex("experiment", "report", "--json").json["process"].items()
    }
    assert ends == {"A": {"published": 8}, "B": {"published": 8}, "C": {"dropped": 8}}
    assert len(model.requests) == 8 * 9 and newsroom.bundles() == []


def test_a_key_counts_once_and_a_comment_reaches_the_next_draft(newsroom, model):
    newsroom.design(model.url, cases=1, variants=TWIN, interactions={KEY: "grouped"})
    newsroom.run()
    (bundle,) = newsroom.bundles()
    flags = [
        "all=refine",
        "--comment",
        f"all=Give an example, not {FAKE_TOKEN}",
        "--idempotency-key",
        "k",
        "--no-resume",
        "--json",
    ]
    assert [
        newsroom.apex("experiment", "answer", bundle["id"], *flags).json["created"] for _ in range(2)
    ] == [True, False]
    assert "used for other answers" in refused(
        newsroom, bundle, "A=deny", "B=deny", "--idempotency-key", "k", code=1
    )
    assert "an answer is final" in refused(newsroom, bundle, "A=deny", "B=deny", code=1)
    assert newsroom.run()["state"] == "waiting"
    (second,) = newsroom.bundles()
    assert second["visit"] == 2 and all("For example" in it["prompt"] for it in second["items"])
    assert not any(it.is_file() and FAKE_TOKEN.encode() in it.read_bytes() for it in newsroom.root.rglob("*"))


@posix_only
def test_a_kill_loses_no_answer_and_repeats_no_finished_call(newsroom, model):
    newsroom.design(model.url, cases=1, concurrency=1)
    id = newsroom.run()["id"]
    newsroom.answer(newsroom.bundles()[0], "refine")
    calls, reached, released = len(model.requests), threading.Event(), threading.Event()

    def answer(request):
        if len(model.requests) == calls + 3:
            reached.set()
            released.wait(30)
        return model_answer(request)

    model.answer = answer
    with subprocess.Popen(
        [sys.executable, "-m", "apex_refinery", "experiment", "run", id, "--yes"], cwd=newsroom.root
    ) as child:
        assert reached.wait(60)
        child.kill()
    released.set()
    assert newsroom.settled(id)["state"] == "interrupted" and newsroom.run()["state"] == "waiting"
    newsroom.answer(newsroom.bundles()[0], "approve")
    assert newsroom.run()["process"]["B"]["chains"] == {f"{KEY}: refine > approve": 1}
    assert len(model.requests) == 4 + 4 + 6 + 1, "only the call that was in flight is made twice"


def test_an_answer_that_comes_while_the_run_is_going_is_not_missed(newsroom, model):
    newsroom.design(model.url, variants=TWIN)
    id, released = newsroom.run()["id"], threading.Event()
    model.answer = lambda request: released.wait(30) and model_answer(request)
    said = [
        newsroom.apex("experiment", "answer", it["id"], "all=approve", "--json").json
        for it in newsroom.bundles()
    ]
    released.set()
    assert [it["resumed"] for it in said] == [True, False] and newsroom.settled(id)["state"] == "finished"


def test_consensus_waits_for_distinct_people_and_marks_what_is_relayed(newsroom, model):
    newsroom.append(BINDINGS, "    by: consensus\n")
    newsroom.design(model.url, cases=1, variants=TWIN)
    newsroom.run()
    (bundle,) = newsroom.bundles()
    assert [
        newsroom.answer(bundle, "approve", *by)["voters_needed"] for by in ([], ["--by", "tests@example.com"])
    ] == [1, 1]
    assert newsroom.run()["state"] == "waiting"
    newsroom.answer(bundle, "refine", "--by", "Second editor")
    trace = newsroom.record_of(newsroom.run()["id"])["traces"][0]
    assert [(it["by"], it["relayed_by"]) for it in trace["answers"]] == [(ME, None), ("Second editor", ME)]
    assert trace["ends"] == ["dropped"]


def test_a_live_task_needs_approval_and_only_its_assignee_answers_it_in_words(newsroom, model):
    newsroom.rewrite(
        bpmn({"ask": "manualTask"}, ["start>ask", "ask>end"]),
        {"people": {"ask": {"prompt": "Name {{ input }}"}}, "result": {"path": "ask"}},
    )
    newsroom.design(
        model.url,
        cases=1,
        variants=TWIN,
        interactions={"ask": {"mode": "live", "assignees": ["editor@example.com"]}},
    )
    assert "assign real tasks to editor@example.com" in newsroom.refused("experiment", "run", FILE, "--yes")
    id = newsroom.run("--allow-live")["id"]
    first, second = newsroom.bundles()
    assert "Only they may answer" in refused(newsroom, first, "all=Mine", code=1)
    newsroom.git("config", "user.email", "editor@example.com")
    newsroom.answer(first, "Sources: none")
    newsroom.apex("experiment", "answer", second["id"], "all=Nothing")
    assert newsroom.settled(id)["variants"][first["items"][0]["label"]]["passed"] == 1


def test_a_stopped_run_takes_no_answer_and_a_changed_skill_keeps_it_from_going_on(newsroom, model):
    newsroom.design(model.url, cases=1, variants=TWIN)
    id = newsroom.run()["id"]
    (bundle,) = newsroom.bundles()
    assert newsroom.apex("experiment", "stop", id, "--json").json["state"] == "stopped"
    assert newsroom.bundles() == [] and "was stopped" in refused(newsroom, bundle, "all=approve", code=1)
    newsroom.run()
    newsroom.append("flows/house-style/SKILL.md", "Be kind.\n")
    answered = newsroom.apex("experiment", "answer", bundle["id"], "all=approve", "--json")
    assert not answered.json["resumed"] and "The answers are kept" in answered.err
    newsroom.git("checkout", "--", "flows/house-style")
    assert newsroom.run()["id"] == id and newsroom.record_of(id)["traces"][0]["ends"] == ["published"]


def test_a_bundle_waits_for_a_variant_that_has_another_checkpoint_first(newsroom, model):
    people = {"sign": {"prompt": "Sign?", "key": "final"}}
    newsroom.rewrite(bpmn({"sign": "userTask"}, ["start>sign", "sign>end"]), {"people": people})
    longer = {"people": {"early": {"prompt": "Early?"}, "renamed": people["sign"]}}
    graph = bpmn(
        {"early": "userTask", "renamed": "userTask"}, ["start>early", "early>renamed", "renamed>end"]
    )
    files = {"briefing.bpmn": graph, "briefing.bindings.yaml": yaml.safe_dump(longer)}
    newsroom.design(
        model.url,
        cases=1,
        variants={"B": {"files": files}},
        interactions=dict.fromkeys(("early", "final"), "grouped"),
    )
    asked = []
    while newsroom.run()["state"] == "waiting":
        (bundle,) = newsroom.bundles()
        asked.append((bundle["key"], [it["label"] for it in bundle["items"]]))
        newsroom.answer(bundle, "Fine")
    assert asked == [("early", ["B"]), ("final", ["A", "B"])]


def test_variants_that_would_wait_for_each_other_do_not():
    one, other = HumanPrompt("A", "c", 1, "x", 1, "X?"), HumanPrompt("B", "c", 1, "y", 1, "Y?")
    assert list(
        groups_of([WaitingTrial(one, frozenset({("y", 1)})), WaitingTrial(other, frozenset({("x", 1)}))])
    ) == [[one]]


def test_the_status_of_a_blind_run_does_not_tell_whose_prompt_is_left(newsroom, model):
    newsroom.design(model.url, cases=1)
    id = newsroom.run()["id"]
    newsroom.apex(
        "experiment", "answer", newsroom.bundles()[0]["id"], "1=refine", "2=deny", "3=deny", "--no-resume"
    )
    status = newsroom.run(source=id)
    assert (status["state"], status["done"], status["variants"]) == ("waiting", 2, {})


def test_a_run_that_stops_early_asks_a_round_at_a_time_and_no_further(newsroom, model):
    newsroom.design(model.url, cases=1, variants=TWIN, rounds=5, stopping="early")
    newsroom.replace("flows/some.yaml", "  role: regression\n", "")
    rounds = []
    while (ran := newsroom.run())["state"] == "waiting":
        (bundle,) = newsroom.bundles()
        rounds.append(bundle["round"])
        newsroom.answer(bundle, "approve")
    assert (rounds, ran["verdict"], ran["trials"]) == ([1, 2], "inconclusive", 4)
