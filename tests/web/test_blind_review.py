import re

import pytest

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.experiments import blind_review
from apex_refinery.experiments.blind_review import Pick
from stand_in import Raw
from support import FAKE_TOKEN
from web.launching import launched


def sheet(study, number=None):
    return blind_review.sheet(study.repo.root, study.id, number, print)


def pick(study, number, choice, comment=""):
    """`choice` is how the wanted output starts, or else is passed on as it is."""
    shown = sheet(study, number)
    position = next((str(n) for n, it in enumerate(shown.outputs, 1) if it.startswith(choice)), choice)
    return blind_review.store_pick(
        study.repo.root, study.id, Pick(number, shown.seal, position, comment), print
    )


def file(study, **options):
    return blind_review.file_review(study.repo.root, study.id, print, **options)


def test_nothing_sent_before_the_pick_depends_on_who_wrote_what(study, site):
    pages = [site.get(f"{study.path}/blind/{number}") for number in (4, 5)]
    seed = study.repo.load(f".git/apex/reviews/{study.id}.json")["seed"]
    for secret in (
        "directive",
        "placebo",
        "passed",
        "failed",
        "better",
        "Name the prefix",
        seed,
        study.proposal,
    ):
        assert secret not in pages[0].main + str(pages[0].headers)
    # With the outputs, their hash and the numbering taken out, two sheets are the same bytes.
    bare = [re.sub(r"(?s)<pre.*?</pre>|[0-9a-f]{64}|\d+", "", page.text) for page in pages]
    assert bare[0] == bare[1]
    revealed = site.post(f"{study.path}/blind/4", seal=pages[0].seal, choice="tie").main
    assert "directive" in revealed and "placebo" in revealed
    assert "directive" not in site.get(f"{study.path}/blind/5").main


def test_each_sheet_has_an_order_of_its_own_that_a_restart_keeps(study):
    sheets = [sheet(study, number) for number in range(1, 17)]
    assert len({tuple(output[:4] for output in it.outputs) for it in sheets}) > 2
    assert [it.case for it in sheets[:8]] == [f"c{n}" for n in range(8)]
    assert all(output.endswith("THE END") for output in sheets[2].outputs)
    with launched(study.repo.root) as site:
        site.post(f"{study.path}/blind/1", seal=sheets[0].seal, choice="none")
    with launched(study.repo.root) as site:
        resumed = site.get(f"{study.path}/blind")
    assert resumed.seal == sheets[1].seal and "1 of 16 rated" in resumed.main
    assert study.repo.git("status", "--porcelain") == ""


def test_picks_are_filed_as_one_record_and_stay_out_of_the_verdict(study):
    before = study.report("--json").json
    assert pick(study, 1, "Took", f"Shorter | {FAKE_TOKEN}").rating.variant == "placebo"
    pick(study, 2, "Took"), pick(study, 3, "tie"), pick(study, 4, "none")
    assert FAKE_TOKEN not in study.repo.read(f".git/apex/reviews/{study.id}.json")
    filed = file(study)
    record, after = study.repo.load(filed.path), study.report("--json").json
    assert [it["choice"] for it in record["ratings"]] == ["winner", "winner", "tie", "none"]
    assert (record["blind"], record["reviewer"]) == (True, "Apex tests <tests@example.com>")
    assert after["human"]["wins"] == {"A": 0, "directive": 0, "placebo": 2}
    assert after | {"human": None} == before | {"human": None} and after["winner"] == "directive"
    for form in ("text", "markdown", "html"):
        shown = study.report("--format", form).out
        assert all(it in shown for it in ("placebo 2, tie 1", "2/4", "Shorter", "4 ratings by Apex tests"))
    assert study.repo.findings() == [] and study.repo.git("status", "--porcelain") == ""
    with launched(study.repo.root) as site:
        above_the_button = site.get(f"proposals/{study.proposal}").main.partition('id="decide"')[0]
    for fact in ("placebo 2, a tie 1", "<dt>Runner", "<dt>Model", "<dt>Cases", "<dt>Broke", "<dt>Removes"):
        assert fact in above_the_button


def test_only_what_an_agent_passes_on_is_marked_as_relayed(study):
    pick(study, 1, "fix")
    blind_review.relay_review(
        study.repo.root, study.id, [Pick(2, sheet(study, 2).seal, "tie")], "an agent", print
    )
    file(study)
    ratings = study.report("--json").json["human"]["ratings"]
    assert {it["choice"]: it["relayed_by"] for it in ratings} == {"tie": "an agent", "winner": None}
    assert "relayed by an agent" in study.report().out


def test_a_rating_is_filed_once_and_a_clone_goes_on_from_there(study, tmp_path):
    pick(study, 1, "fix")
    kept = study.repo.read(f".git/apex/reviews/{study.id}.json")
    file(study)
    study.repo.write(f".git/apex/reviews/{study.id}.json", kept)  # As a kill after the commit leaves it.
    with pytest.raises(Refusal, match="No pick"):
        file(study)
    clone = study._replace(repo=study.repo.clone(tmp_path / "clone"))
    assert (sheet(clone).number, sheet(clone).turns[0].content) == (2, "Fix bug 1")
    assert sheet(clone).is_abridged and not sheet(study).is_abridged
    pick(clone, 2, "fix")
    assert file(clone).ratings == 1 and clone.report("--json").json["human"]["wins"]["directive"] == 2


def test_a_pick_is_final_and_must_fit_what_was_shown(study):
    pick(study, 1, "tie")
    with pytest.raises(Refusal, match="final"):
        pick(study, 1, "none")
    with pytest.raises(Refusal, match="order"):
        blind_review.store_pick(study.repo.root, study.id, Pick(2, sheet(study, 4).seal, "1"), print)
    for choice, comment in (("4", ""), ("placebo", ""), ("tie", "x" * 2001)):
        with pytest.raises(ApexError, match=r"choices|characters"):
            pick(study, 2, choice, comment)
    assert sheet(study).rated == 1
    study.repo.write(f".git/apex/reviews/{study.id}.json", "{")
    with pytest.raises(ApexError, match="damaged"):
        sheet(study)


def test_a_round_that_one_variant_did_not_finish_is_not_offered(study, site):
    def answer(request):
        return Raw(500) if "care" in request.system and request.prompt.endswith("0") else "Done"

    study = study.run_again(answer=answer, grading="human", rounds=1)
    assert (sheet(study).sheets, sheet(study).case) == (7, "c1")
    assert "identical" in site.get(f"{study.path}/blind").main
    assert "Change in tokens" in site.get(study.path).main


def test_saved_picks_are_mentioned_and_belong_to_whoever_made_them(study, site, monkeypatch):
    pick(study, 1, "Took", "Mine alone")
    assert "1 pick not filed" in site.get().main and "You have 1 saved pick" in site.get(study.path).main
    with monkeypatch.context() as other:
        other.setenv("GIT_AUTHOR_EMAIL", "other@example.com")
        assert "not filed" not in site.get().main and sheet(study, 1).rating is None
        site.post(f"{study.path}/reviews", 409)
        pick(study, 1, "tie")
        assert file(study).ratings == 1
    filed = site.post(f"{study.path}/reviews").main
    row = filed.partition(">c0</a>")[2].partition("</tr>")[0]
    assert "a tie" in row and "picked" in row.partition('data-name="placebo"')[2]
    case = site.get(f"{study.path}/case", name="c0").main
    assert "picked placebo, blind" in case and "Mine alone" in case and "picked a tie" in case


def test_picks_that_the_first_release_saved_are_still_there(study):
    pick(study, 1, "tie")
    path = f".git/apex/reviews/{study.id}.json"
    study.repo.write(path, re.sub(r',"reviewer":"[^"]*"', "", study.repo.read(path)))
    assert "reviewer" not in study.repo.read(path) and file(study).ratings == 1
