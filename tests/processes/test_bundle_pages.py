import yaml

from processes.newsroom import KEY, model_answer
from processes.test_binding import BINDINGS, FORM, approval, bound, design
from stand_in import Raw, StandIn
from web.launching import launched


def test_a_halted_run_says_so_and_an_answered_bundle_shows_its_answers(newsroom):
    refusals = []
    with StandIn(lambda request: refusals[0] if refusals else model_answer(request)) as model:
        newsroom.design(model.url, cases=3, rounds=1, interactions={KEY: {"mode": "grouped", "blind": True}})
        id = newsroom.run()["id"]
        first, second, _ = newsroom.bundles()
        refusals.append(Raw(401))
        with launched(newsroom.root) as site:
            assert "3 bundles" in site.get().main
            given = {f"answer-{it['label']}": "refine" for it in first["items"]}
            site.post(f"bundles/{first['id']}", **given, **{"comment-1": "Two\r\nlines"})
            assert newsroom.settled(id)["state"] == "halted"
            for path in (f"experiments/{id}", f"bundles/{second['id']}"):
                shown = site.get(path).main
                assert all(it in shown for it in ("Halted", "401", f"apex experiment run {id}"))
            assert "halted" in site.get().main and first["id"] in site.get(f"experiments/{id}").main
            answered = site.get(f"bundles/{first['id']}").main
    assert answered.count('"lines">refine') == 3 and "Two\nlines" in answered and "<input" not in answered


def test_a_form_is_filled_in_field_by_field(newsroom, model):
    bound(newsroom, approval(FORM))
    bindings = newsroom.load(BINDINGS)
    bindings["people"]["review"]["sets"] |= {"note": "string", "risk": [1, 2], "tags": "list?"}
    newsroom.write(BINDINGS, yaml.safe_dump(bindings, sort_keys=False))
    model.answer = lambda request: '{"points": 7}'
    design(
        newsroom, model, [{"prompt": "Go"}], interactions={"review": "grouped"}, selector={"path": "limit"}
    )
    id = newsroom.run()["id"]
    path = f"bundles/{newsroom.bundles()[0]['id']}"

    def form(*typed):
        return {f"field-{label}-{n}": it for label in "AB" for n, it in enumerate(typed)}

    with launched(newsroom.root) as site:
        assert "JSON" not in site.get(path).main
        refused = site.post(path, 400, **form("true", "3.5", "no:\r\n007", "2", "")).main
        assert "must be of the type integer" in refused and "JSON" not in refused
        assert "no:\n007</textarea>" in refused and refused.count(" checked") == 4
        site.post(path, **form("true", "3", "no:\r\n007", "2", ""))
        shown = site.get(path).main
    assert '<dt>note</dt><dd class="lines">no:\n007<' in shown and "tags" not in shown
    assert newsroom.settled(id)["state"] == "finished"
    record = newsroom.record_of(id)
    assert (record["traces"][0]["ends"], record["trials"][0]["output"]) == (["end"], "3")
