"""One test for each kind of crash that fuzz/run.py has found."""

import json

import pytest

from apex_refinery.agents.codex import runner
from apex_refinery.agents.runner import conversation
from apex_refinery.agents.runner.conversation import events_in
from apex_refinery.agents.runner.interface import AgentTurn
from apex_refinery.agents.runner.skills import installation
from apex_refinery.common.child_process import CommandResult
from apex_refinery.engine.case_formats.reader import case_file_problems
from apex_refinery.engine.runners.interface import Variant

LONG_NUMBER = "0x" + "f" * 4000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.yaml", "- prompt: Go\n  assert: [{type: equals, value: {a: NUMBER}}]\n"),
        ("cases.yaml", "- prompt: Go\n  id: !!int NUMBER\n"),
        ("case.yaml", "execution: {prompt: Go}\nname: NUMBER\n"),
    ],
)
def test_a_number_too_long_to_print_is_refused_at_its_line(tmp_path, name, text):
    (tmp_path / name).write_text(text.replace("NUMBER", LONG_NUMBER))
    [problem] = case_file_problems(tmp_path / name)
    assert (problem.line, problem.reason) == (2, "invalid YAML: a number is too long")


def report_of(text, tokens):
    answer = {"type": "item.completed", "item": {"id": "a", "type": "agent_message", "text": text}}
    ending = {"type": "turn.completed", "usage": {"input_tokens": tokens, "output_tokens": 1}}
    said = [AgentTurn("Go", list(events_in(f"{json.dumps(answer)}\n{json.dumps(ending)}".encode())))]
    installed = installation(Variant({"a.md": b"Be kind."}, "a.md"), None)
    ended = CommandResult(0, b"", b"", 0, False, False)
    return conversation._report(lambda it: runner.RUNNER.report(it, installed), said, ended)


@pytest.mark.parametrize(("text", "tokens"), [(["Hi"], 1), (7, 1), ("Hi", "1"), ("Hi", -1), ("Hi", 1e308)])
def test_an_agents_event_with_a_field_of_another_type_is_an_error_of_the_trial(text, tokens):
    assert report_of("Hi", 1).output == "Hi" and report_of("Hi", 1).error is None
    assert "no answer that Apex can read" in report_of(text, tokens).error
