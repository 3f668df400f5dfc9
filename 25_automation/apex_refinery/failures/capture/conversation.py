"""Following a conversation turn by turn, to tie each failure to the skill that was in use."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, SkillLoaded, UserPrompt
from apex_refinery.agents.transcripts.reader import TranscriptPosition
from apex_refinery.common import limits
from apex_refinery.common.text import one_line
from apex_refinery.failures.capture import blame
from apex_refinery.failures.capture.captures import (
    Capture,
    capture_id,
    ending,
    opening,
    quote,
    safe,
    utc_timestamp,
)
from apex_refinery.failures.capture.corrections.own_words import typed, without_pastes
from apex_refinery.failures.capture.corrections.rules import continues_the_work

# Takes a user's turn and the reply before it.
Classifier = Callable[[str, str], bool]

_OPEN_CALLS, _SKILLS, _ACTION_CHARACTERS = 100, 20, 10_000


@dataclass
class _ConversationTurn:
    anchor: str = ""
    """The turn's id. The hook and `apex capture` compute the same one, so nothing is captured twice."""
    prompt: str = ""
    requests: dict[str, str] = field(default_factory=dict)
    """For each skill, the prompt of the turn that loaded it."""
    skills: list[SkillLoaded] = field(default_factory=list)
    calls: dict[str, str] = field(default_factory=dict)
    running: str = ""
    reply: str = ""
    has_acted: bool = False
    is_interrupted: bool = False


def captures_in(
    stream: Iterable[tuple[TranscriptPosition, Event]], is_correction: Classifier
) -> Iterator[Capture]:
    turn = answered = _ConversationTurn()
    for place, event in stream:
        if not isinstance(event, UserPrompt):
            yield from _follow(turn, place, event)
        elif text := typed(event.text):
            # A turn in which the agent did nothing, such as `/model`, is not what gets corrected.
            answered = turn if turn.has_acted else answered
            if answered.skills and event.is_from_user and is_correction(text, answered.reply):
                reply = ending(answered.reply, limits.QUOTE_CHARACTERS)
                yield _capture(
                    answered, answered.skills[-1], place, "correction", _without_long_pastes(text), reply
                )
            turn = _ConversationTurn(_anchor(place, event, text), text)
            if answered.skills and event.is_from_user and continues_the_work(text, answered.reply):
                turn.skills = [it.replace(call="") for it in answered.skills]
                turn.requests = answered.requests


def _anchor(place: TranscriptPosition, prompt: UserPrompt, text: str) -> str:
    """If a row has neither id nor time, its position tells two equal prompts apart."""
    return capture_id(prompt.id, place.at or ("" if prompt.id else str(place)), text[:200])


def _without_long_pastes(turn: str) -> str:
    """A pasted log must not push the user's words out. Redaction comes first, as a key may span lines."""
    return turn if len(turn) <= limits.QUOTE_CHARACTERS else without_pastes(safe(turn)) or turn


def _follow(turn: _ConversationTurn, place: TranscriptPosition, event: Event) -> Iterator[Capture]:
    if isinstance(event, SkillLoaded):
        _load(turn, event)
    elif isinstance(event, events.AgentReply):
        turn.reply, turn.running, turn.has_acted = event.text, "", True
    elif isinstance(event, events.ToolCalled):
        turn.calls[event.id] = turn.running = event.action[:_ACTION_CHARACTERS]
        turn.has_acted = True
        if len(turn.calls) > _OPEN_CALLS:
            del turn.calls[next(iter(turn.calls))]
    elif isinstance(event, events.ToolReturned):
        yield from _returned(turn, place, event)
    elif not turn.is_interrupted:
        turn.is_interrupted = turn.has_acted = True
        text = f"Interrupted while running {turn.running}" if turn.running else "Interrupted the reply"
        yield from (_capture(turn, it, place, "interruption", text) for it in turn.skills[-1:])


def _load(turn: _ConversationTurn, loaded: SkillLoaded) -> None:
    """One load shows in several rows, of which some name the plugin and some the folder."""
    name = loaded.skill.rpartition(":")[2]
    for known in [it for it in turn.skills if it.skill.rpartition(":")[2] == name]:
        turn.skills.remove(known)
        loaded = SkillLoaded(max(known.skill, loaded.skill, key=len), loaded.folder or known.folder)
    turn.skills = [*turn.skills[1 - _SKILLS :], loaded]
    turn.requests = {it.skill: turn.requests.get(it.skill, turn.prompt) for it in turn.skills}


def _returned(
    turn: _ConversationTurn, place: TranscriptPosition, result: events.ToolReturned
) -> Iterator[Capture]:
    action = turn.calls.pop(result.call, "")
    # An empty error is that of a call that the user stopped.
    turn.running = turn.running if result.error == "" else ""
    if result.error is None or turn.is_interrupted:
        return
    if result.call and any(it.call == result.call for it in turn.skills):
        turn.skills = [it for it in turn.skills if it.call != result.call]
    elif turn.skills:
        output = blame.output_of(result.error)
        if skill := blame.culprit(turn.skills, action, output):
            yield _capture(turn, skill, place, "tool_error", blame.headline(output), quote(action))


def _capture(
    turn: _ConversationTurn,
    skill: SkillLoaded,
    place: TranscriptPosition,
    kind: str,
    text: str,
    context: str = "",
) -> Capture:
    shown = quote(text)
    return Capture(
        id=capture_id(turn.anchor or place.file, kind, shown if kind == "tool_error" else ""),
        skill=one_line(safe(skill.skill), 200),
        kind=kind,
        text=shown,
        place=quote(str(place)),
        at=utc_timestamp(place.at),
        prompt=opening(turn.requests[skill.skill], limits.CAPTURED_PROMPT_CHARACTERS) or None,
        context=context or None,
        folder=quote(skill.folder) or None,
    )
