"""One trial of an agent: running its turns in one working folder and home, and reading their events."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from apex_refinery.agents.runner.interface import AgentReport, AgentTurn, Invocation
from apex_refinery.common.child_process import CommandResult
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output, one_line
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.sandbox.launcher import Launch, TrialFolder
from apex_refinery.engine.trial import NOT_REPORTED, Usage

Reader = Callable[[Sequence[AgentTurn]], AgentReport]
_NO_START_REMEDY = (
    "Check the runner's options, and update the agent and Node. "
    "If it needs files in the home, list them under `readable`."
)


class AgentConversation(Struct):
    report: AgentReport
    messages: tuple[Message, ...] = ()
    seconds: float = 0.0
    log: str = ""


def converse(
    folder: TrialFolder, launch: Launch, invocation: Invocation, script: Sequence[Message], read: Reader
) -> AgentConversation:
    """Stops at the first turn that fails or is cut off."""
    turns: list[AgentTurn] = []
    so_far = AgentConversation(AgentReport())
    for prompt in prompts_of(script):
        argv = [*launch.argv, *invocation.arguments, *(invocation.resume if turns else ())]
        outcome = folder.run(launch.replace(argv=argv, stdin=prompt.encode()))
        log = decode_output(outcome.stderr)
        turns.append(AgentTurn(prompt, list(events_in(outcome.stdout)), log))
        if outcome.exit_code and not turns[0].events:
            raise Halt(f"{launch.argv[0]} did not start: {_without_answer(outcome)}", _NO_START_REMEDY)
        report = _report(read, turns, outcome)
        said = (*so_far.messages, Message("user", prompt), Message("assistant", report.output))
        so_far = AgentConversation(report, said, so_far.seconds + outcome.seconds, so_far.log + log)
        if report.error or report.truncated:
            break
    return so_far


def prompts_of(turns: Sequence[Message]) -> Iterator[str]:
    """An agent cannot be given earlier replies as its own, so they are quoted in the next prompt."""
    script = [turn for turn in turns if turn.role != "system"]
    quoted: list[str] = []
    for turn, following in zip(script, [*script[1:], None], strict=True):
        if turn.role == "user" and (following is None or following.role == "user"):
            earlier = "\n".join(["<earlier_conversation>", *quoted, "</earlier_conversation>\n\n"])
            yield (earlier if quoted else "") + turn.content
            quoted = []
        else:
            quoted.append(f"<{turn.role}>{turn.content}</{turn.role}>")


def _report(read: Reader, turns: Sequence[AgentTurn], outcome: CommandResult) -> AgentReport:
    try:
        report = _well_typed(read(turns))
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        report = AgentReport(error=_without_answer(outcome))
    if outcome.exit_code and not (report.error or report.truncated):
        return report.replace(error=_without_answer(outcome))
    return report


def _well_typed(report: AgentReport) -> AgentReport:
    """Readers copy an event's fields unchecked, and a newer version of an agent may change their types."""
    texts = [report.output, report.error or "", *report.skills]
    texts += [text for action in report.actions for text in (action.call.name, action.result)]
    if not all(isinstance(it, str) for it in texts):
        raise TypeError("a text is not text")
    if not all(it is None or 0 <= it < 1e18 for it in report.usage.as_tuple()):
        raise ValueError("a count is out of range")
    return report


def _without_answer(outcome: CommandResult) -> str:
    said = one_line(" ".join(decode_output(outcome.stderr).strip().split("\n")[-3:]))
    return f"it exited with {outcome.exit_code} and no answer that Apex can read: {said}".removesuffix(": ")


def events_in(stream: bytes) -> Iterator[dict[str, Any]]:
    """Launchers and plugins may print other lines between the events."""
    for line in stream.split(b"\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict) and "type" in event:
                yield event


def text_in(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content or () if block.get("type") == "text")


def usage_of(read: int, written: int, cost: float | None = None) -> Usage:
    """Zeros count as not reported: agents fill them in where the server gives no figures."""
    return Usage(read, written, round(cost, 9) if cost else None) if read or written else NOT_REPORTED
