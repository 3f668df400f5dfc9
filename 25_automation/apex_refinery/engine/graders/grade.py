"""Grading one reply with all of its case's checks."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import WHOLE_OUTPUT, Case, Check, Message, Selector, conversation_text
from apex_refinery.engine.check_types.interface import CheckInput, Ruling
from apex_refinery.engine.check_types.table import type_of
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.graders.evidence import input_files_text, tool_calls_text
from apex_refinery.engine.graders.judge import Question
from apex_refinery.engine.graders.selection import Sample, Selection, select
from apex_refinery.engine.runners.interface import TrialReply, Variant
from apex_refinery.engine.sandbox.launcher import Launcher
from apex_refinery.engine.trial import CheckOutcome
from apex_refinery.engine.values import text_or_none

AskJudge = Callable[[Question], Awaitable[list[Ruling]]]


class PlayedTrial(Struct):
    case: Case
    variant: Variant
    reply: TrialReply
    selector: Selector
    # Whether the runner reports tool calls, so that none means none.
    sees_tools: bool = False

    @property
    def given_files(self) -> dict[str, bytes]:
        own = {} if self.reply.skill_lay_apart else self.variant.files
        return {**own, **self.case.files, **self.reply.scaffolded}

    @property
    def conversation(self) -> tuple[Message, ...]:
        """Made from the case's turns if the runner reports only its last answer."""
        return self.reply.conversation or (*self.case.turns, Message("assistant", self.reply.output))

    def select(self, part: Selector | str, sample: Sample) -> Selection:
        """`part` may also be `conversation`, with each turn under its role, or `replies`."""
        if isinstance(part, Selector):
            return select(part, sample)
        replies = (turn.content for turn in self.conversation if turn.role == "assistant")
        return Selection(
            "text", "\n\n".join(replies) if part == "replies" else conversation_text(self.conversation)
        )

    def sample(self) -> Sample:
        files = {**self.given_files, **self.reply.files}
        return Sample(
            self.reply.output, {name: files[name] for name in files if name not in self.reply.deleted}
        )

    def with_new_files_only(self) -> TrialReply:
        """Checks ask what the trial made. A file that it was given would always pass."""
        if not self.reply.files:
            return self.reply
        given = self.given_files
        return self.reply.replace(files={n: data for n, data in self.reply.files.items() if n not in given})


class Grade(NamedTuple):
    passed: bool
    score: float
    outcomes: tuple[CheckOutcome, ...]


async def grade(played: PlayedTrial, launcher: Launcher, ask_judge: AskJudge) -> Grade:
    if played.reply.failure:
        return Grade(False, 0.0, (CheckOutcome("runs to its end", False, played.reply.failure),))
    case, checks, sample = played.case, played.case.checks, played.sample()
    parts = [check.options.get("over") or check.select or played.selector for check in checks]
    rubrics = {n: it for n, check in enumerate(checks) if (it := type_of(check).rubric(check)) is not None}
    judged: dict[int, Ruling] = {}

    async def judge(index: int) -> Ruling:
        """All the rubrics on one part of the reply go to the judge as one question."""
        if index not in judged:
            asked = {n: rubric for n, rubric in rubrics.items() if parts[n] == parts[index]}
            question = _question(parts[index], played, list(asked.values()))
            judged.update(zip(asked, await ask_judge(question), strict=True))
        return judged[index]

    reply, conversation, outcomes = played.with_new_files_only(), played.conversation, {}
    # The judge comes last, so that nothing is spent on a trial that another check cannot grade.
    for index in sorted(range(len(checks)), key=rubrics.__contains__):
        selection, ask = played.select(parts[index], sample), partial(judge, index)
        given = CheckInput(
            selection.text, reply, case.prompt, conversation, sample.files, played.variant, launcher, ask
        )
        outcomes[index] = await _outcome(checks[index], given, selection.found)
    return _scored(case, [outcomes[index] for index in range(len(checks))])


async def _outcome(check: Check, given: CheckInput, is_selected: bool) -> CheckOutcome:
    kind = type_of(check)
    if kind.reads_text and not is_selected:
        # With nothing to look at, `not-contains` must fail too.
        return CheckOutcome(check.label, False, given.text)
    try:
        ruling = await kind.grade(check, given)
    except TimeoutError:
        raise InfrastructureError(f"the pattern of a `{check.name}` check took too long") from None
    return CheckOutcome(check.label, ruling.holds != check.negated, ruling.detail)


def _scored(case: Case, outcomes: Sequence[CheckOutcome]) -> Grade:
    weighed = [(check.weight, outcome.passed) for check, outcome in zip(case.checks, outcomes, strict=True)]
    score = round(
        sum(weight for weight, passed in weighed if passed) / sum(weight for weight, _ in weighed), 9
    )
    all_passed = all(passed for weight, passed in weighed if weight)
    return Grade(all_passed if case.threshold is None else score >= case.threshold, score, tuple(outcomes))


def _question(part: Selector | str, played: PlayedTrial, rubrics: Sequence[str]) -> Question:
    """A rubric on a selected part sees only that part. The variant's own files are never shown."""
    reply, sample = played.reply, played.sample()
    given = _outside_git({**played.case.files, **reply.scaffolded})
    question = Question(played.case.turns, "", rubrics, inputs=input_files_text(given))
    answer = played.select(part, sample).text
    if isinstance(part, Selector) and part != WHOLE_OUTPUT:
        if (
            (name := part.file or "") in sample.files
            and not part.path
            and text_or_none(sample.files[name]) is None
        ):
            return question.replace(
                answer=_file_text(name, sample.files[name]), files={name: sample.files[name]}
            )
        return question.replace(answer=_whole([answer]))
    instructions = None if reply.skill_lay_apart else played.variant.instructions_file
    written = {name: it for name, it in _outside_git(reply.files).items() if name != instructions}
    kept = {name: it for name, it in given.items() if name not in written and name not in reply.deleted}
    calls = tool_calls_text(reply.tool_calls, played.variant) if reply.tool_calls or played.sees_tools else ""
    answer = _whole([answer, *map(_file_text, written, written.values())])
    # What it wrote comes first, because a model is shown only the first few images.
    return question.replace(answer=answer, tool_calls=calls, files=written | kept)


def _outside_git(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in files.items() if ".git" not in name.split("/")}


def _file_text(name: str, content: bytes) -> str:
    text = text_or_none(content)
    return f"[It wrote {name}: {len(content):,} bytes{', not text' if text is None else ''}]\n{text or ''}"


def _whole(parts: Sequence[str]) -> str:
    shown = "\n\n".join(parts)
    if len(shown) > limits.JUDGED_CHARACTERS:
        raise InfrastructureError(
            f"the answer is too long to be judged whole (over {limits.JUDGED_CHARACTERS:,} characters): "
            "select a part of it"
        )
    return shown
