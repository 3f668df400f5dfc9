"""Following a conversation turn by turn, to tie each failure to the skill that caused it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, SkillLoaded, UserPrompt
from apex_refinery.agents.transcripts import TranscriptPosition
from apex_refinery.common import limits
from apex_refinery.common.text import one_line
from apex_refinery.failures.capture import captures, tool_errors
from apex_refinery.failures.capture.captures import Capture, capture_id, ending, opening, quote, safe
from apex_refinery.failures.capture.corrections import rules
from apex_refinery.failures.capture.skills_in_use import SkillInUse, bare, named_in, text_hash

# Takes a user's turn and the reply before it.
Classifier = Callable[[str, str], bool]

_OPEN_CALLS, _SKILLS, _ACTION_CHARACTERS, _SKILL_CHARACTERS = 100, 20, 10_000, 200_000
# Wording cannot tell well when a skill's work has ended, so this many turns after that are still doubtful.
_TURNS_IN_DOUBT = 2


@dataclass
class _ConversationTurn:
    anchor: str = ""
    """The turn's id. The hook and `apex capture` compute the same one, so nothing is captured twice."""
    prompt: str = ""
    skills: list[SkillInUse] = field(default_factory=list)
    calls: dict[str, str] = field(default_factory=dict)
    running: str = ""
    reply: str = ""
    has_acted: bool = False
    is_interrupted: bool = False
    has_model_failed: bool = False

    def act(self, event: events.AgentReply | events.ToolCalled) -> None:
        self.has_acted, self.has_model_failed = True, False
        if isinstance(event, events.AgentReply):
            self.reply, self.running = event.text, ""
            return
        self.calls[event.id] = self.running = event.action[:_ACTION_CHARACTERS]
        if len(self.calls) > _OPEN_CALLS:
            del self.calls[next(iter(self.calls))]

    def capture(
        self, skill: SkillInUse, place: TranscriptPosition, kind: str, text: str, context: str = ""
    ) -> Capture:
        shown = quote(text)
        return Capture(
            id=capture_id(self.anchor or place.file, kind, shown if kind == "tool_error" else ""),
            skill=one_line(safe(skill.name), 200),
            kind=kind,
            text=shown,
            place=quote(str(place)),
            at=captures.utc_timestamp(place.at),
            prompt=opening(skill.request, limits.CAPTURED_PROMPT_CHARACTERS) or None,
            context=context or None,
            folder=quote(skill.folder) or None,
            text_hash=text_hash(skill.text) if skill.text else None,
        )

    def correction(self, skill: SkillInUse, place: TranscriptPosition, text: str, sign: str) -> Capture:
        stopped = self.running and quote(f"(Stopped at: {self.running})")
        # A pasted log must not push the user's words out. Redact first, as a key may span lines.
        said = text if len(text) <= limits.QUOTE_CHARACTERS else rules.without_pastes(safe(text)) or text
        context = stopped or ending(self.reply, limits.QUOTE_CHARACTERS)
        return self.capture(skill, place, "correction", said, context).replace(sign=sign)


@dataclass
class _ConversationReader:
    is_correction: Classifier
    with_doubtful: bool
    turn: _ConversationTurn = field(default_factory=_ConversationTurn)
    answered: _ConversationTurn = field(default_factory=_ConversationTurn)
    """The last turn in which the agent did something."""
    used: dict[str, SkillInUse] = field(default_factory=dict)
    """The skills used so far, the latest last."""
    turns_without_skill: int = 0
    interruption: Capture | None = None
    """Held back, because a remark that follows says more."""

    def follow(self, place: TranscriptPosition, event: Event) -> Iterator[Capture]:
        turn = self.turn
        match event:
            case UserPrompt() if text := rules.typed(event.text):
                yield from self._prompted(place, event, text)
            case SkillLoaded():
                self._load(event)
            case events.InstructionsShown():
                self._show(event)
            case events.AgentReply() | events.ToolCalled():
                turn.act(event)
            case events.ToolReturned():
                yield from self._returned(place, event)
            case events.ModelFailed():
                turn.has_model_failed = True
            case events.Interrupted() if not turn.is_interrupted:
                turn.is_interrupted = True
                text = f"while running {turn.running}" if turn.running else "the reply"
                if turn.skills and turn.has_acted:
                    self.interruption = turn.capture(
                        turn.skills[-1], place, "interruption", f"Interrupted {text}"
                    )

    def _load(self, loaded: SkillLoaded) -> None:
        """One load shows in several rows, of which some name the plugin and some the folder."""
        turn = self.turn
        known = next((it for it in turn.skills if it.bare_name == bare(loaded.skill)), None)
        skill = known or SkillInUse(loaded.skill, turn.prompt, call=loaded.call)
        if skill.is_carried_over and loaded.folder:  # It is read afresh, and may have changed.
            skill.text, skill.call, skill.is_carried_over = "", loaded.call, False
        skill.name, skill.folder = max(skill.name, loaded.skill, key=len), loaded.folder or skill.folder
        turn.skills = [*(it for it in turn.skills[1 - _SKILLS :] if it is not known), skill]

    def _show(self, shown: events.InstructionsShown) -> None:
        skills = self.turn.skills
        for skill in [it for it in skills if it.call == shown.call] if shown.call else skills[-1:]:
            skill.text = skill.text or shown.text[:_SKILL_CHARACTERS]

    def _returned(self, place: TranscriptPosition, result: events.ToolReturned) -> Iterator[Capture]:
        turn = self.turn
        action = turn.calls.pop(result.call, "")
        # An empty error is that of a call that the user stopped.
        turn.running = (action or turn.running) if result.error == "" else ""
        if result.error is None or turn.is_interrupted:
            return
        turn.skills = [it for it in turn.skills if not (result.call and it.call == result.call)]
        output = tool_errors.output_of(result.error) if turn.skills else ""
        if skill := tool_errors.culprit(turn.skills, action, output):
            yield turn.capture(skill, place, "tool_error", tool_errors.headline(output), quote(action))

    def _prompted(self, place: TranscriptPosition, prompt: UserPrompt, text: str) -> Iterator[Capture]:
        last = self.turn
        # A turn in which the agent did nothing, such as `/model`, is not what gets corrected.
        if last.has_acted or (last.skills and (last.is_interrupted or last.has_model_failed)):
            self._close(last)
        answered, self.turn = self.answered, _ConversationTurn(_anchor(place, prompt, text), text)
        held, self.interruption = self.interruption, None
        found = self._judged(place, prompt, text) if self.used and prompt.is_from_user else None
        if held and not (found and not found.is_doubtful):
            yield held
        if found and answered.has_acted:
            yield found

    def _close(self, turn: _ConversationTurn) -> None:
        self.answered = turn
        self.turns_without_skill = 0 if turn.skills else self.turns_without_skill + 1
        for skill in turn.skills:
            self.used.pop(skill.bare_name, None)
            self.used[skill.bare_name] = skill
        self.used = dict(list(self.used.items())[-_SKILLS:])

    def _judged(self, place: TranscriptPosition, prompt: UserPrompt, text: str) -> Capture | None:
        """The correction in a turn, or the doubt about it. Also passes on the skills that stay in use."""
        answered, latest_first = self.answered, list(reversed(self.used.values()))
        named = self.used.get(bare(prompt.skill)) or named_in(text, latest_first)
        skills = [*(it for it in answered.skills if it is not named), *filter(None, [named])]
        if not skills and not (self.with_doubtful and self.turns_without_skill <= _TURNS_IN_DOUBT):
            return None
        sign = self._sign(prompt, text)
        if not prompt.skill and (named or self._goes_on(prompt, text)):
            self.turn.skills = [replace(it, call="", is_carried_over=True) for it in skills]
        if sign and skills:
            return answered.correction(skills[-1], place, text, sign)
        if self.with_doubtful and not rules.is_routine(text):
            return answered.correction((skills or latest_first[:1])[-1], place, text, "doubt")
        return None

    def _sign(self, prompt: UserPrompt, text: str) -> str | None:
        """What happened counts before how it was worded."""
        answered = self.answered
        if prompt.is_refusal:
            return "refusal"
        if rules.asks_to_retry(text):
            return None if answered.has_model_failed else "retry"
        if answered.is_interrupted and not prompt.skill and rules.is_remark(text, answered.prompt):
            return "interruption"
        return "wording" if self.is_correction(text, answered.reply) else None

    def _goes_on(self, prompt: UserPrompt, text: str) -> bool:
        answered = self.answered
        was_cut_short = answered.is_interrupted and not text.startswith(("/", "$"))
        if was_cut_short or prompt.is_refusal or prompt.is_queued:
            return True
        return rules.continues_the_work(text, answered.reply)


def captures_in(
    stream: Iterable[tuple[TranscriptPosition, Event]], is_correction: Classifier, with_doubtful: bool = False
) -> Iterator[Capture]:
    conversation = _ConversationReader(is_correction, with_doubtful)
    for place, event in stream:
        yield from conversation.follow(place, event)
    yield from filter(None, [conversation.interruption])


def opens_turn(event: Event) -> bool:
    return isinstance(event, UserPrompt) and bool(rules.typed(event.text))


def _anchor(place: TranscriptPosition, prompt: UserPrompt, text: str) -> str:
    """If a row has neither id nor time, its position tells two equal prompts apart."""
    return capture_id(prompt.id, place.at or ("" if prompt.id else str(place)), text[:200])
