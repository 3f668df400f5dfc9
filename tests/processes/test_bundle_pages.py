from processes.newsroom import KEY, model_answer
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
