import re
from collections import Counter

from experiments.suites.conftest import governed_shop, model, shop  # noqa: F401
from support import GREET
from web.conftest import CONTENT, HOSTILE
from web.launching import launched


def words(page):
    return " ".join(re.sub(r"(?s)<svg.*?</svg>|<[^>]+>", " ", page).split())


def test_the_overview_shows_each_skill_by_model_and_leads_to_the_run(governed_shop):  # noqa: F811
    repo = governed_shop.repo
    governed_shop.runner("forgetful")
    governed_shop.test("greet"), governed_shop.test("greet")
    failed = repo.apex("test", "greet", "--runner", "forgetful.yaml", "--yes", "--json", code=1).json
    with launched(repo.root) as site:
        shown = site.get().main
        assert re.findall(r'<tr data-row="([^"]+)', shown) == ["failing", "untested", "no-cases"]
        assert "failed 2/3 on forgetful" in words(shown) and "passed 3/3 on small" in words(shown)
        assert "oldest first: 3 of 3, 3 of 3" in shown
        assert f'"tokens">{len(repo.read(GREET)) // 4}<' in shown
        path = f"tests/{failed['skills'][0]['id']}"
        assert path in shown
        for page in (site.get(path), site.get(f"{path}/report.html")):
            assert re.findall(r'<details data-row="(\w+)', page.main) == ["broken", "passed", "passed"]
            assert all(it in page.main for it in ("no idea", "did rule-a", "--case b"))
        assert site.root not in page.text
        assert "apex test skills/greet --runner forgetful.yaml" in site.get("skill", path="greet").main
        assert "No test run" in site.get("tests/..%2F..%2Fruns", 400).main
        repo.append(GREET, "More.\n")
        assert site.get().main.count("edited since") == 2


def test_a_case_that_fails_some_trials_is_not_counted_as_passed(governed_shop):  # noqa: F811
    asked = Counter()

    def answer(request):
        """a and b fail their first try. c passes it, and fails in the further round that they bring."""
        asked[rule := re.search(r"rule-(.)", request.prompt)[1]] += 1
        return "no idea" if asked[rule] == (2 if rule == "c" else 1) else f"did rule-{rule}"

    governed_shop.server.answer = answer
    assert "Nothing broke: 3 flaky" in governed_shop.text("greet")
    with launched(governed_shop.repo.root) as site:
        shown = site.get().main
        assert "passed 0/3 3 flaky on small" in words(shown)
        run = site.get(re.search(r"tests/TEST-[\w-]+", shown)[0]).main
    assert "0/3 (3 flaky)" in run and re.findall(r'<details data-row="(\w+)', run) == ["flaky"] * 3


def test_a_report_needs_no_init_and_holds_every_skill(shop, tmp_path):  # noqa: F811
    shop.repo.replace(GREET, "rule-b", "")
    shop.set_cases("farewell", "x", "y")
    shop.repo.replace("skills/farewell/evals/cases.yaml", "rule-y", "rule-y <img src=x>")
    assert "does not exist" in shop.repo.refused("test", "--report", "nowhere/report.html")
    shop.test("greet", "farewell", "--base", "main", "--report", tmp_path / "report.html", code=1)
    report = (tmp_path / "report.html").read_text(encoding="ascii")
    assert "Test of 2 skills" in report and "On the base" in report and "did rule-b" in report
    assert "&lt;img src=x" in report and "<img" not in report and str(shop.repo.root) not in report


def test_a_skill_shows_which_lines_are_needed(governed_shop):  # noqa: F811
    repo = governed_shop.repo
    repo.replace(GREET, "rule-a", "\n## Rules\n\nrule-a")
    repo.apex("ablate", "greet", "--runner", "small.yaml", "--yes")
    repo.append(GREET, "\nLater.\n")
    with launched(repo.root) as site:
        passages = [words(it) for it in site.get("skill", path="greet").main.split('class="passage')]
    rules, filler, later = (
        next(it for it in passages if line in it) for line in ("rule-a", "One.", "Later.")
    )
    assert "needed on small" in rules and "before later edits" in rules
    assert "untested on small" in filler and "on small" not in later


def test_a_skill_shows_where_each_line_came_from(repo):
    id = repo.propose("Forgot the name", *CONTENT, "--append", "Use the name.")["id"]
    repo.apex("approve", id, "--yes"), repo.apex("promote", id)
    repo.replace(GREET, "Two.", "Second.")
    repo.write("skills/greet/notes.md", HOSTILE)
    repo.commit()
    repo.apex("record", "greet", "--reason", "Reword it")
    repo.replace(GREET, "Four.", "Fourth.")
    with launched(repo.root) as site:
        passages = [words(it) for it in site.get("skill", path="greet").main.split('class="passage')]
        assert "<img" not in site.get("skill", path="greet", file="notes.md").main
        site.get("skill", 400, path="greet", file="../farewell/SKILL.md")
    origins = {
        "One.": "when Apex was set up",
        "Second.": "direct edit: Reword it",
        "Fourth.": "no change record accepts",
        "Use the name.": "Forgot the name Promoted",
    }
    for line, origin in origins.items():
        assert [origin in it for it in passages if line in it] == [True], passages
