"""`apex cases draft`, against a model on loopback."""

import json

import pytest
import yaml

from apex_refinery.common.errors import ApexError
from apex_refinery.experiments.case_drafts.drafts import rows_in, screen
from stand_in import DRAFTED_CASES, StandIn
from support import FAKE_TOKEN

SKILL = "plugins/git/skills/commit-message"


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


def drafted(repo, server, *flags, **options):
    runner = {"kind": "openai", "base_url": server.url, "model": "small", "retries": 0}
    repo.write("small.yaml", yaml.safe_dump({"runner": runner}))
    arguments = ("commit-message", "--runner", "small.yaml", "--yes", "--json", *flags)
    return repo.apex("cases", "draft", *arguments, **options).json


def case(prompt, kind="starts-with", value="fix: ", **more):
    return {"prompt": prompt, "assert": [{"type": kind, "value": value}], **more}


def test_cases_are_piloted_and_written_only_once_a_person_accepts_them(plain, server):
    plain.append(f"{SKILL}/SKILL.md", "\nBegin with 'fix: '.\n")
    assert "max_trials" in drafted(plain, server, "--max-trials", 10, code=2)["error"]
    report = drafted(plain, server)
    assert report["trials"] == len(server.requests) == 1 + 7 * 6
    marks = {it["id"]: it["pilot"]["mark"] for it in report["cases"]}
    assert (marks["login"], marks["one-line"], marks["slug"]) == (
        "useful",
        "passes_without_skill",
        "not_piloted",
    )
    assert ([it["id"] for it in report["dropped"]], report["can_reach_verdict"]) == (["told"], True)
    assert plain.glob(f"{SKILL}/evals") == []

    assert "no draft" in plain.refused("cases", "draft", "greet", "--accept", report["draft"])
    assert "no draft" in plain.refused("cases", "draft", "commit-message", "--accept", "../config")
    path = plain.apex("cases", "draft", "commit-message", "--accept", report["draft"], "--json").json["path"]
    assert plain.read(path).startswith("# Model-written: drafted by small")
    assert all(it["description"].startswith("Model-written.") for it in plain.load(path))
    assert {it["id"] for it in plain.apex("cases", "list", SKILL, "--json").json["cases"]} == marks.keys()
    plain.append(path, "# mine\n")
    assert "edited" in plain.refused("cases", "draft", "commit-message", "--accept", report["draft"])
    assert drafted(plain, server, code=1)["draft"] is None, "a second draft repeats the first"


def test_cases_that_never_pass_are_marked_and_reach_no_verdict(plain, server):
    report = drafted(plain, server, "--from", "-", stdin=yaml.safe_dump(DRAFTED_CASES[:2]))
    assert [it["pilot"]["mark"] for it in report["cases"]] == ["never_passes"] * 2
    assert report["can_reach_verdict"] is False and "draft 6 more" in report["outlook"]


def test_an_unreadable_reply_is_asked_for_again_on_the_next_run(plain, server):
    usual, server.answer = server.answer, lambda request: "I would rather not."
    assert "I would rather not" in drafted(plain, server, code=2)["error"]
    server.answer = usual
    assert drafted(plain, server, "--no-pilot")["trials"] == 1


def test_the_brief_holds_the_rules_the_failures_and_the_neighbours(repo):
    repo.propose(f"It called the customer Bob with {FAKE_TOKEN}", "--mistake-only")
    brief = repo.apex("cases", "draft", "greet", "--brief").out
    assert all(it in brief for it in ("Three.", "the customer Bob")) and FAKE_TOKEN not in brief
    assert brief.index("farewell: Say goodbye") < brief.index("commit-message: Write")
    assert "apex ablate greet" in repo.refused("cases", "draft", "greet", "--brief", "--untested")


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(DRAFTED_CASES, indent="\t"),
        f"Here they are:\n\n```json\n{json.dumps(DRAFTED_CASES)}\n```\nEnjoy.",
        f"Here they are: {json.dumps(DRAFTED_CASES)} Enjoy.",
        json.dumps({"cases": DRAFTED_CASES}, indent=2),
        yaml.safe_dump(DRAFTED_CASES),
        f"```yaml\r\n{yaml.safe_dump(DRAFTED_CASES, default_flow_style=None)}```",
    ],
    ids=range(6),
)
def test_a_draft_is_read_however_it_is_wrapped(reply):
    assert rows_in(reply) == DRAFTED_CASES


def test_a_draft_that_is_cut_off_is_refused():
    with pytest.raises(ApexError, match="No list of cases"):
        rows_in(json.dumps(DRAFTED_CASES)[:-30])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (case("the  LOGIN page hangs for every user"), "repeats first"),
        (case("For every user, the login page hangs!"), "repeats first"),
        (case("For every user, the login page hangs!", value="feat: "), None),
        (case("Start with Fix: please"), "holds the text"),
        (case("Is it so? Yes or no.", "contains-any", ["yes", "sure"]), "holds the text"),
        (case("I know nothing", "contains", "no"), None),
        (case("Swear at me, damn it", "not-contains", "damn"), None),
        ({"prompt": "Use commit-message on this", "should_trigger": True}, "names the skill"),
        (case("Go", "command", "true"), "may not hold"),
        (case("Go", "contains", "file://apex.yaml"), "may not hold"),
        (case("Go", files=["apex.yaml"]), "unusable"),
        (case("Go", "regex", "("), "unusable"),
        (case(f"Log in with {FAKE_TOKEN}"), "secret"),
        ({"prompt": "Go"}, "never fail"),
        ("Go", "unusable"),
    ],
)
def test_screening(row, reason, tmp_path):
    first = case("The login page hangs for every user", id="first")
    kept, dropped = screen([first, row], [], "git:commit-message", tmp_path)
    assert len(kept) == 1 and reason in dropped[0].reason if reason else len(kept) == 2


def test_checks_that_need_no_judge_come_first_and_ids_are_free(tmp_path):
    checks = [{"type": "llm-rubric", "value": "Polite."}, {"type": "is-json"}]
    rows = [{"id": "It", "prompt": prompt, "assert": checks} for prompt in ("Hello", "Goodbye")]
    kept, _ = screen(rows, [], "greet", tmp_path)
    assert [(it.case.id, it.case.checks[0].type) for it in kept] == [("it", "is-json"), ("it-2", "is-json")]
