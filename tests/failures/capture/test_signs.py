"""What happened counts before how it was worded, and an agent sorts what is left in doubt."""

import json
import runpy

import pytest

from apex_refinery.failures.capture.corrections.rules import is_correction
from apex_refinery.failures.capture.reader import captures_of
from failures.capture.talk import CORRECTION, Talk, inbox_of
from failures.capture.test_hook import hook, prompt
from support import FAKE_TOKEN, PROJECT, PUBLIC_DATA

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected. "
SUBTLE = "Ada has a name, you know."


@pytest.fixture
def talk(tmp_path):
    return Talk(tmp_path / "talk.jsonl")


def signs(talk):
    return [(it.skill, it.sign or it.kind, it.text) for it in captures_of(talk.path, is_correction, print)]


@pytest.mark.parametrize(
    "reason",
    [
        "To tell you how to proceed, the user said:\nuse the ticket",
        "To tell you how to proceed, the user said:\nuse the ticket\n\nNote: The next message may hold more.",
        "The user provided the following reason for the rejection:  use the ticket",
    ],
)
def test_any_reason_for_a_refusal_is_a_correction(talk, reason):
    talk.using().failing("touch plan.md", REFUSAL + reason).agent("Done.").user(CORRECTION)
    assert signs(talk) == [("greet", "refusal", "use the ticket"), ("greet", "wording", CORRECTION)]
    assert "touch plan.md" in captures_of(talk.path, is_correction, print)[0].context


@pytest.mark.parametrize(
    ("turn", "is_remark"),
    [
        ("the staging one", True),
        ("continue", False),
        ("Greet the customer. And the supplier.", False),
        ("my bad, the staging one", False),
        ("Implement the following plan:\n\n# Plan", False),
    ],
)
def test_a_remark_after_an_interruption_replaces_it(talk, turn, is_remark):
    talk.using().call("Bash", command="deploy").interrupted().user(turn)
    text = turn if is_remark else "Interrupted while running deploy"
    assert signs(talk) == [("greet", "interruption", text)]


def test_neither_a_retry_nor_an_interruption_ends_the_skills_use(talk):
    talk.using().agent("Hey.").user("try again").agent("Hi").interrupted().user("Now add a title.")
    talk.agent("Hi, Dr.").user(CORRECTION)
    assert [sign for _, sign, _ in signs(talk)] == ["retry", "interruption", "wording"]


def test_a_retry_after_an_outage_is_no_correction(talk):
    outage = {"type": "assistant", "isApiErrorMessage": True, "message": {"model": "<synthetic>"}}
    talk.using().path.write_text(talk.path.read_text() + json.dumps(outage) + "\n")
    talk.user("Try again.").agent("Hey.").user(CORRECTION)
    assert signs(talk) == [("greet", "wording", CORRECTION)]


def test_a_turn_typed_while_the_agent_works_counts(talk):
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": CORRECTION}}
    talk.using().path.write_text(talk.path.read_text() + json.dumps(queued) + "\n")
    assert signs(talk) == [("greet", "wording", CORRECTION)]


@pytest.mark.parametrize(
    "turn",
    [
        "<command-name>/greet</command-name><command-args>You forgot the name.</command-args>",
        "You forgot the name. Use the greet skill.",
        "$greet you forgot the name",
    ],
)
def test_a_correction_belongs_to_the_skill_that_it_names_again(talk, turn):
    talk.using().agent("Hey.").using("farewell", "Now say goodbye.").agent("Bye.").user(turn)
    assert [it[:2] for it in signs(talk)] == [("greet", "wording")]


@pytest.mark.parametrize(
    "turn", ["Tuesday is not correct, it runs on Mondays.", "no debug prints! return an error"]
)
def test_a_plain_denial_is_a_correction(turn):
    assert is_correction(turn, "Done.") and not is_correction(turn, "Which day?")


@pytest.mark.parametrize(
    ("tool", "given", "error", "is_blamed"),
    [
        ("Read", {"file_path": "/shop/docs/names.md"}, "File does not exist.", True),
        ("Read", {"file_path": "/shop/src/a_test.go"}, "File does not exist. Did you mean names.md?", False),
        ("Agent", {"subagent_type": "checker"}, "Agent type 'checker' not found. Available agents: a", True),
        (
            "Agent",
            {"subagent_type": "other"},
            "Agent type 'other' not found. Available agents: checker",
            False,
        ),
        ("Skill", {"skill": "proof-read"}, "Unknown skill: proof-read", True),
    ],
)
def test_a_skill_is_blamed_for_the_paths_agents_and_skills_that_it_names(talk, tool, given, error, is_blamed):
    talk.using(instructions="Read docs/names.md, ask `checker`, then use proof-read.").call(
        tool, **given
    ).result(error)
    assert [it[:2] for it in signs(talk)] == [("greet", "tool_error")] * is_blamed


def test_the_hook_captures_a_remark_and_a_refusal_at_the_next_prompt(repo, talk):
    talk.using().failing("rm a", f"{REFUSAL}To tell you how to proceed, the user said:\nkeep it")
    hook(repo.root, talk.agent("Kept.").interrupted(), **prompt("the staging one"))
    assert [it["sign"] for it in inbox_of(repo)] == ["refusal", "interruption"]
    assert repo.apex("capture", talk.user("the staging one").path, "--json").json["added"] == 0


def test_doubtful_turns_wait_apart_until_they_are_sorted(repo, talk):
    talk.corrected(SUBTLE).user("Thanks!").corrected(f"Log in with {FAKE_TOKEN}", prompt="/greet")
    assert repo.apex("capture", talk.path, "--json").json["doubtful"] == []
    subtle, other = repo.apex("capture", talk.path, "--doubtful", "--json").json["doubtful"]
    assert (subtle["text"], subtle["after"]) == (SUBTLE, "Hey you.") and FAKE_TOKEN not in other["text"]
    assert inbox_of(repo) == [] and "--doubtful" in repo.refused("capture", "--keep", "CAP-0")
    said = repo.apex("capture", "--keep", subtle["id"], "--skip", "all", "--json").json
    assert (said["kept"], said["skipped"]) == ([subtle["id"]], [other["id"]])
    assert repo.apex("capture", talk.path, "--doubtful", "--json").json["doubtful"] == []
    (filed,) = repo.apex("capture", "--inbox", "--yes", "--json").json["filed"]
    assert repo.load(filed["path"])["failure"] == SUBTLE


def test_real_turns_that_were_never_tuned_on(tmp_path):
    if not (file := PUBLIC_DATA / "real-turns/held-out.txt").exists():
        pytest.skip("APEX_TEST_DATA names no folder with real-turns/")
    turns = list(
        runpy.run_path(str(PROJECT / "benchmarks/corrections_real.py"))["judged"](file, tmp_path / "t")
    )
    real = [sign for line, sign in turns if line[0] == "+"]
    assert None not in real and real.count("doubt") < 0.65 * len(real)


def test_a_skill_that_is_loaded_again_has_its_new_text(talk):
    talk.using().agent("Hey.").using(prompt="try again", instructions="Run `finder`.")
    talk.failing("finder", "finder: command not found")
    assert [sign for _, sign, _ in signs(talk)] == ["retry", "tool_error"]
