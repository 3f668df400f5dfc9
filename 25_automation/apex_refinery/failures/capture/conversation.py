"""Following a conversation turn by turn, to tie each failure to the skill that caused it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, SkillLoaded, UserPrompt
from apex_refinery.agents.transcripts import TranscriptPosition
from apex_refinery.common import limits
from apex_refinery.common.text import one_line
from apex_refinery.failures.capture import captures
from apex_refinery.failures.capture.captures import Capture, capture_id, ending, opening, quote, safe
from apex_refinery.failures.capture.corrections.rules import continues_the_work, typed, without_pastes
from apex_refinery.failures.diagnosis import FailureType, diagnose

# Takes a user's turn and the reply before it.
Classifier = Callable[[str, str], bool]

_OPEN_CALLS, _SKILLS, _ACTION_CHARACTERS = 100, 20, 10_000
_READ_CHARACTERS, _COMMAND_CHARACTERS = 20_000, 1000
# What an agent adds around a tool's output.
_WRAPPING = r"\AExit code -?\d+\b|Command exited with code -?\d+\s*\Z|</?tool_use_error>|\x1b\[[\d;]*m"
_SHELL = r"^(?:\S*/)?(?:ba|z|da)?sh: ?(?:(?:line )?\d+: )?"
# The agent was told to run something that does not exist, or to run it wrongly.
_MISUSE = (
    r"(?i)command not found|: not found$|is not recognized as|missing script|no rule to make target"
    r"|(?:unknown|unrecognized|invalid|unexpected|no such) (?:option|flag|argument|command|choice)"
    r"|can't open file|^(?:\S*/)?(?:ba|z|da)?sh: .*(?:no such file|permission denied)"
)
# Commands that run, build or test the project, or call it. What they report is about its code.
_APPLICATION = (
    r"(?m)(?:^|[;&|(] *)(?:\w+=\S* +|(?:sudo|env|time|timeout \S+) +)*"
    r"(?:\./|(?:\S*/)?(?:python[\d.]*|pytest|tox|nox|uv run|poetry|node|npm|npx|pnpm|yarn|bun|deno|jest"
    r"|vitest|tsc|go|cargo|make|just|cmake|ctest|gcc|clang|java|javac|mvn|gradle|dotnet|ruby|bundle|rake"
    r"|rails|rspec|php|phpunit|composer|mix|swift|flutter|dart|psql|mysql|sqlite3"
    r"|(?:docker|podman)[ -](?:compose|run|exec|logs))(?!\S))"
    r"|\b(?:localhost|127\.0\.0\.1)\b"
)
_CRASH = r"(?m)^Traceback \(most|^\s+at .*:\d+(?::\d+)?\)?$|^panic: |panicked at|^Segmentation fault"
# The network's fault, or a slip in handling the agent's own tools.
_INCIDENTAL = (
    r"(?i)connection (?:refused|reset)|ECONN|could not resolve host|no space left|rate limit|timed out"
    r"|has not been read yet|modified since read|string to replace|could not find the exact text"
    r"|sibling tool call|cancelled: parallel|requires approval|PreToolUse:"
    r"|exceeds maximum allowed|EISDIR|InputValidationError|CONFLICT \("
)
_ERROR_WORDS = (
    r"(?i)error|fatal|not found|no such|denied|invalid|cannot|can't|failed|missing"
    r"|not exist|could not|unable to|unknown|usage:|rejected|required"
)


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

    def follow(self, place: TranscriptPosition, event: Event) -> Iterator[Capture]:
        if isinstance(event, SkillLoaded):
            self._load(event)
        elif isinstance(event, events.AgentReply):
            self.reply, self.running, self.has_acted = event.text, "", True
        elif isinstance(event, events.ToolCalled):
            self.calls[event.id] = self.running = event.action[:_ACTION_CHARACTERS]
            self.has_acted = True
            if len(self.calls) > _OPEN_CALLS:
                del self.calls[next(iter(self.calls))]
        elif isinstance(event, events.ToolReturned):
            yield from self._returned(place, event)
        elif not self.is_interrupted:
            self.is_interrupted = self.has_acted = True
            text = f"Interrupted while running {self.running}" if self.running else "Interrupted the reply"
            yield from (self.capture(it, place, "interruption", text) for it in self.skills[-1:])

    def _load(self, loaded: SkillLoaded) -> None:
        """One load shows in several rows, of which some name the plugin and some the folder."""
        name = loaded.skill.rpartition(":")[2]
        for known in [it for it in self.skills if it.skill.rpartition(":")[2] == name]:
            self.skills.remove(known)
            loaded = SkillLoaded(max(known.skill, loaded.skill, key=len), loaded.folder or known.folder)
        self.skills = [*self.skills[1 - _SKILLS :], loaded]
        self.requests = {it.skill: self.requests.get(it.skill, self.prompt) for it in self.skills}

    def _returned(self, place: TranscriptPosition, result: events.ToolReturned) -> Iterator[Capture]:
        action = self.calls.pop(result.call, "")
        # An empty error is that of a call that the user stopped.
        self.running = self.running if result.error == "" else ""
        if result.error is None or self.is_interrupted:
            return
        if result.call and any(it.call == result.call for it in self.skills):
            self.skills = [it for it in self.skills if it.call != result.call]
        elif self.skills:
            output = ending(re.sub(_WRAPPING, "", result.error), _READ_CHARACTERS)
            if skill := _culprit(self.skills, action, output):
                yield self.capture(skill, place, "tool_error", _headline(output), quote(action))

    def capture(
        self, skill: SkillLoaded, place: TranscriptPosition, kind: str, text: str, context: str = ""
    ) -> Capture:
        shown = quote(text)
        return Capture(
            id=capture_id(self.anchor or place.file, kind, shown if kind == "tool_error" else ""),
            skill=one_line(safe(skill.skill), 200),
            kind=kind,
            text=shown,
            place=quote(str(place)),
            at=captures.utc_timestamp(place.at),
            prompt=opening(self.requests[skill.skill], limits.CAPTURED_PROMPT_CHARACTERS) or None,
            context=context or None,
            folder=quote(skill.folder) or None,
        )


def captures_in(
    stream: Iterable[tuple[TranscriptPosition, Event]], is_correction: Classifier
) -> Iterator[Capture]:
    turn = answered = _ConversationTurn()
    for place, event in stream:
        if not isinstance(event, UserPrompt):
            yield from turn.follow(place, event)
        elif text := typed(event.text):
            # A turn in which the agent did nothing, such as `/model`, is not what gets corrected.
            answered = turn if turn.has_acted else answered
            if answered.skills and event.is_from_user and is_correction(text, answered.reply):
                reply = ending(answered.reply, limits.QUOTE_CHARACTERS)
                # A pasted log must not push the user's words out. Redact first, as a key may span lines.
                said = text if len(text) <= limits.QUOTE_CHARACTERS else without_pastes(safe(text)) or text
                yield answered.capture(answered.skills[-1], place, "correction", said, reply)
            turn = _ConversationTurn(_anchor(place, event, text), text)
            if answered.skills and event.is_from_user and continues_the_work(text, answered.reply):
                turn.skills = [it.replace(call="") for it in answered.skills]
                turn.requests = answered.requests


def opens_turn(event: Event) -> bool:
    return isinstance(event, UserPrompt) and bool(typed(event.text))


def _anchor(place: TranscriptPosition, prompt: UserPrompt, text: str) -> str:
    """If a row has neither id nor time, its position tells two equal prompts apart."""
    return capture_id(prompt.id, place.at or ("" if prompt.id else str(place)), text[:200])


def _culprit(skills: Sequence[SkillLoaded], action: str, output: str) -> SkillLoaded | None:
    """A skill whose own files are involved. Else the last one loaded, unless the application is at fault."""
    if not output or re.search(_INCIDENTAL, output):
        return None
    if skill := _skill_named_in(skills, output):
        return skill
    # A skill's script may only have launched the application's tests.
    if (found := diagnose(output)) and found.type != FailureType.AGENT_ERROR:
        return None
    return _skill_named_in(skills, action) or (skills[-1] if _is_instruction_error(action, output) else None)


def _headline(output: str) -> str:
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    # A traceback ends on its cause, and other tools begin with theirs.
    ordered = lines[::-1] if "Traceback (most" in output else lines
    stating = (line for pattern in (_MISUSE, _ERROR_WORDS) for line in ordered if re.search(pattern, line))
    return re.sub(_SHELL, "", next(stating, lines[-1]))


def _skill_named_in(skills: Sequence[SkillLoaded], text: str) -> SkillLoaded | None:
    text = text.replace("\\", "/")
    for skill in skills:
        folders = (f"skills/{skill.skill.rpartition(':')[2]}", skill.folder.replace("\\", "/"))
        if any(f"{folder}/" in text for folder in folders if "/" in folder):
            return skill
    return None


def _is_instruction_error(action: str, output: str) -> bool:
    """Output that states no error does not count: `diff` and `grep` also exit with 1 when they work."""
    if re.search(_CRASH, output):
        return False
    if re.search(_MISUSE, output, re.M):
        return True
    return bool(re.search(_ERROR_WORDS, output)) and not re.search(_APPLICATION, action[:_COMMAND_CHARACTERS])
