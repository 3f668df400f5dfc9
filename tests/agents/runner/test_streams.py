"""Reading the events that the real agents printed. tests/agents/real/record_streams.py made them."""

from pathlib import Path

import pytest

from apex_refinery.agents.claude_code import runner as claude_code
from apex_refinery.agents.codex import runner as codex
from apex_refinery.agents.pi import runner as pi
from apex_refinery.agents.runner.conversation import events_in, prompts_of
from apex_refinery.agents.runner.interface import AgentTurn
from apex_refinery.agents.runner.skills import installation
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.runners.interface import PluginContext, Variant
from support import skill_text

GREET = Variant({"SKILL.md": skill_text("greet").encode()}, "SKILL.md", skill="greet")
INSTALLED = installation(GREET, None)
READERS = {
    "claude": claude_code.RUNNER.report,
    "codex": codex.RUNNER.report,
    "pi": pi.RUNNER.report,
}
TOOLS = {"claude": ["Bash", "Skill"], "codex": ["command_execution"] * 2, "pi": ["bash", "read"]}
each_agent = pytest.mark.parametrize("agent", READERS)


def exchange(agent, label, prompt="Greet Ada."):
    stream = (Path(__file__).parent / f"agent_streams/{agent}-{label}.jsonl").read_bytes()
    return AgentTurn(prompt, list(events_in(b"A launcher's warning\n[1]\n" + stream)))


@each_agent
def test_a_skill_counts_after_another_tool_and_listing_its_file_does_not(agent):
    report = READERS[agent]([exchange(agent, "first")], INSTALLED)
    assert (report.output, report.error, report.usage.as_tuple()[:2]) == ("Hello, Ada.", None, (300, 30))
    assert [action.call.name for action in report.actions] == TOOLS[agent]
    assert INSTALLED.used(report.skills, report.actions) == ("greet",)
    assert "greet/SKILL.md" in report.actions[0].result and INSTALLED.used((), report.actions[:1]) == ()


@each_agent
def test_a_second_turn_counts_the_first_once(agent):
    report = READERS[agent]([exchange(agent, "first"), exchange(agent, "second")], INSTALLED)
    assert (report.output, report.usage.as_tuple()[:2], len(report.actions)) == ("Hi.", (400, 40), 2)
    assert report.usage.cost == (pytest.approx(0.0024) if agent == "claude" else None)


def test_an_older_claude_code_counts_each_prompt_afresh():
    first = exchange("claude", "first")
    assert claude_code.RUNNER.report([first] * 3, INSTALLED).usage.as_tuple()[:2] == (900, 90)


@each_agent
def test_an_api_error_is_no_answer(agent):
    report = READERS[agent]([exchange(agent, "error")], INSTALLED)
    assert report.error and report.output == "" and report.usage.tokens is None


@each_agent
def test_a_stream_that_breaks_off_is_no_answer(agent):
    whole = exchange(agent, "second")
    with pytest.raises(LookupError):
        READERS[agent]([whole.replace(events=whole.events[:-1])], INSTALLED)


@pytest.mark.parametrize(
    "agent, prompt, skills",
    [
        ("claude", "/greet Ada", ("greet",)),
        ("claude", "Do not /greet", ()),
        ("claude", "/greeting", ()),
        ("codex", "Please $greet Ada", ("greet",)),
        ("codex", "echo $greeting", ()),
    ],
)
def test_a_typed_skill(agent, prompt, skills):
    assert READERS[agent]([exchange(agent, "second", prompt)], INSTALLED).skills == skills


def test_claude_code_must_have_loaded_the_plugin():
    in_plugin = installation(GREET, PluginContext("skills/greet", "desk"))
    assert (
        "did not load the plugin desk"
        in claude_code.RUNNER.report([exchange("claude", "first")], in_plugin).error
    )


def test_a_skill_reported_by_its_folder_goes_by_its_name():
    assert installation(GREET, PluginContext("skills/hello", "desk")).used(["desk:hello"], ()) == (
        "desk:greet",
    )


def test_a_scripted_answer_is_quoted_in_the_next_prompt():
    said = [("system", "S"), ("user", "One"), ("assistant", "Scripted"), ("user", "Two"), ("user", "Three")]
    assert list(prompts_of([Message(*turn) for turn in said])) == [
        "<earlier_conversation>\n<user>One</user>\n<assistant>Scripted</assistant>\n</earlier_conversation>\n\nTwo",
        "Three",
    ]
