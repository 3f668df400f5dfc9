from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from web.conftest import approvals, branch_errors, needs_ssh, require_signatures
from web.launching import LEFT_OF, launched

pytestmark = pytest.mark.xdist_group("browser")


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def follow(page, *names):
    """Keys, of which the last leads to another page."""
    with page.expect_navigation():
        keys(page, *names)


def open_from_file(page, study):
    study.report("--output", "report.html")
    page.goto((study.repo.root / "report.html").as_uri())


@pytest.mark.parametrize("saved", [False, True], ids=["served", "from a file"])
def test_the_grid_opens_onto_transcripts_by_keyboard(page, study, site, saved):
    open_from_file(page, study) if saved else page.goto(site.url + study.path)
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Better: directive wins")
    keys(page, "j", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowDown", "Enter")
    trial = page.locator("#drawer .trial:focus")
    expect(trial).to_contain_text("directive passed")
    assert trial.locator("pre").inner_text() == "fix: it " + study.hostile.encode("unicode_escape").decode()
    assert trial.locator(".unseen").count() == 3 and page.locator("img, main script").count() == 0
    keys(page, "j")
    expect(page.locator("#drawer")).to_contain_text("THE END")
    keys(page, "Escape")
    expect(page.get_by_role("link", name="c2")).to_be_focused()
    assert page.title() == f"{study.id} · Apex"


def test_the_plot_draws_each_interval_where_its_figures_are(page, study, site):
    page.goto(site.url + study.path)
    low, high = study.report("--json").json["variants"]["directive"]["pass_rate_interval"].values()
    ends = "lane => [lane.querySelector('.span').getBBox(), lane.clientWidth].reduce((box, width) => [box.x / width, (box.x + box.width) / width])"
    assert page.locator(".plot .lane").nth(1).evaluate(ends) == pytest.approx([low, high], abs=0.01)


def test_a_blind_review_by_keyboard_alone(page, study, site):
    page.goto(site.url + study.path)
    follow(page, "b")
    wanted = [text[:4] for text in page.locator(".output pre").all_inner_texts()].index("Took")
    keys(page, str(wanted + 1), "c")
    page.keyboard.type("not 1 t n")
    follow(page, "Control+Enter")
    expect(page.locator(".picked")).to_contain_text("placebo")
    expect(page.get_by_role("link", name="Next to rate")).to_be_focused()
    follow(page, "Enter")
    follow(page, "t", "Enter")
    page.reload()
    expect(page.get_by_role("link", name="Next to rate")).to_be_focused()
    follow(page, "Tab", "Enter")
    expect(page.get_by_role("region", name="What people picked")).to_contain_text("not 1 t n")
    assert [it["variant"] for it in study.report("--json").json["human"]["ratings"]] == ["placebo", None]


def test_from_the_queue_to_an_approval_and_the_history_by_keyboard(page, study, site):
    page.goto(site.url)
    follow(page, "j", "Enter")
    expect(page.locator(".diff code.new.changed").last).to_have_text("Begin with 'fix: ' always.")
    assert page.locator(".quote").inner_text() == study.hostile.encode("unicode_escape").decode()
    expect(page.get_by_role("region", name="Evidence")).to_contain_text(f"Better as directive in {study.id}")
    head = study.repo.head
    keys(page, "a")
    expect(page.get_by_role("button", name="Approve")).to_be_focused()
    assert study.repo.head == head
    follow(page, "Enter")
    expect(page.get_by_role("region", name="Decision")).to_contain_text(f"apex promote {study.proposal}")
    study.repo.apex("promote", study.proposal)
    follow(page, "s")
    follow(page, "/", *"commit", "Enter", "Enter")
    expect(page.locator(".passage.good")).to_contain_text("Begin with 'fix: ' always.")
    follow(page, "h")
    expect(page.locator(".timeline h2")).to_have_text(["Promotion", "First record"])
    follow(page, "j", "Tab", "Enter")
    expect(page.locator("h1")).to_have_text("Name the prefix promoted")


def test_a_large_experiment_is_filtered_and_shown_in_parts(page, study, site):
    def answer(request):
        return "fix: it" if ("fix: " in request.system) != request.prompt.endswith(" 102") else "Fixed it"

    variants = {"B": {"proposal": study.proposal}}
    # Playwright's event loop has this thread.
    with ThreadPoolExecutor() as other:
        large = other.submit(study.run_again, cases=105, answer=answer, variants=variants).result()
    page.goto(site.url + large.path)
    rows = page.locator("#grid [data-row]:visible")
    assert (rows.count(), page.locator("#grid .dot").count()) == (100, 420)
    expect(rows.first).to_contain_text("c102")
    rows.last.get_by_role("link").click()
    asked = page.locator("#grid [data-row] .prompt").nth(100).text_content()
    page.get_by_role("button", name="Next case").click()
    expect(page.locator("#drawer .asked pre")).to_have_text(asked)
    keys(page, "Escape")
    expect(rows).to_have_count(105)
    page.get_by_text("Worse 1").click()
    expect(rows).to_have_count(1)
    follow(page, "p")
    page.go_back()
    expect(page.get_by_label("Worse 1")).to_be_checked()
    expect(rows).to_have_count(1)
    page.get_by_text("All 105").click()
    keys(page, "/", *"c99", "Enter", "Enter")
    expect(page.locator("#drawer .asked")).to_contain_text("Fix bug 99")


def test_pages_fit_a_phone_in_light_and_dark(page, study, site):
    page.set_viewport_size({"width": 340, "height": 700})
    paths = [
        "",
        f"proposals/{study.proposal}",
        "proposals",
        "skill?path=greet",
        "history?skill=greet",
        "experiments",
        study.path,
    ]
    for path in (*paths, f"{study.path}/case?name=c1", f"{study.path}/blind/3"):
        page.goto(site.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(246, 246, 248)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(17, 18, 23)")
    keys(page, "d")
    page.reload()
    expect(body).to_have_css("background-color", "rgb(246, 246, 248)")


def test_hebrew_reads_from_the_right_and_the_pick_on_screen_is_filed(page, study, site):
    page.goto(f"{site.url}{study.path}/blind/8")
    output = page.locator(".output pre", has_text="fix:")
    lefts = [output.evaluate(LEFT_OF, word) for word in ("בשרת", "Docker", "תיקון", "fix")]
    assert lefts == sorted(lefts)
    expect(page.get_by_role("button", name="File")).to_be_hidden()
    output.click()
    page.get_by_label("Comment").fill("Right\norder")
    page.get_by_role("button", name="File 1 rating, with this one").click()
    expect(page.locator("#grid tr", has_text="c7").locator("[data-name=directive]")).to_contain_text("picked")
    assert [it["comment"] for it in study.report("--json").json["human"]["ratings"]] == ["Right\norder"]


@needs_ssh
def test_a_refused_approval_can_be_sent_again_as_it_was_typed(page, study, site, tmp_path):
    name_the_key = require_signatures(study.repo, tmp_path / "key", "evidence")
    page.goto(address := f"{site.url}proposals/{study.proposal}")
    page.get_by_label("Why you agree").fill(reason := "One\nمی\u200cروم")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("no key is named.Set git's")
    expect(page).to_have_url(address)
    name_the_key()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved, signed")
    assert [it["reason"] for it in approvals(study.repo)] == [reason]


@needs_ssh
def test_a_proven_fix_and_deletion_are_signed_under_the_evidence_policy(page, proven):
    with launched(proven.root) as site:
        page.goto(site.url)
        waiting = page.get_by_label("What needs you").get_by_role("listitem")
        expect(waiting).to_contain_text(["greet", "deletion"])
        follow(page, "j", "Enter")
        expect(page.get_by_role("region", name="Evidence")).to_contain_text("Fixed as B")
        follow(page, "a", "Enter")
        expect(page.get_by_role("status").first).to_contain_text("Approved, signed")
        follow(page, "o")
        follow(page, "j", "Enter")
        expect(page.locator("h1")).to_have_text("Tidy up deletion open")
        keys(page, "a", *"Unused")
        follow(page, "Control+Enter")
        expect(page.get_by_role("status").first).to_contain_text("Approved, by override, signed")
        expect(page.locator("h1")).to_have_text("Nothing needs you")
    assert branch_errors(proven) == []
