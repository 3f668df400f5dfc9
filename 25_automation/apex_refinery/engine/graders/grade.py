"""All of a case's checks on one reply."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import GAMES, WHOLE_OUTPUT, Case, Check, Message, Selector, spoken
from apex_refinery.engine.graders import reference
from apex_refinery.engine.graders.judge import Question
from apex_refinery.engine.graders.reference import Ruling
from apex_refinery.engine.graders.selection import Sample, Selection, select
from apex_refinery.engine.runners.interface import InfrastructureError, TrialReply, Variant
from apex_refinery.engine.sandbox.launcher import Launch, Launcher
from apex_refinery.engine.trial import CheckOutcome
from apex_refinery.engine.values import as_text, bytes_from_json, text_or_none, to_json

AskJudge = Callable[[Question], Awaitable[list[Ruling]]]


class PlayedTrial(Struct):
    case: Case
    variant: Variant
    reply: TrialReply
    selector: Selector

    @property
    def given_files(self) -> dict[str, bytes]:
        return {**({} if self.reply.skill_lay_apart else self.variant.files), **self.case.files}

    @property
    def conversation(self) -> tuple[Message, ...]:
        """Also where the runner reports only its last answer."""
        return self.reply.conversation or (*self.case.turns, Message("assistant", self.reply.output))

    def text_over(self, span: str) -> str:
        """`span` is `conversation`, with each turn under its role, or `replies`."""
        replies = (turn.content for turn in self.conversation if turn.role == "assistant")
        return "\n\n".join(replies) if span == "replies" else spoken(self.conversation)

    def sample(self) -> Sample:
        files = {**self.given_files, **self.reply.files}
        return Sample(
            self.reply.output, {name: files[name] for name in files if name not in self.reply.deleted}
        )

    def with_new_files_only(self) -> TrialReply:
        """`file-exists` asks what the trial made. A file that it was given would always pass."""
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
    checks, sample = played.case.checks, played.sample()
    reply = played.with_new_files_only()
    rulings: dict[int, Ruling] = {}
    rubrics: dict[Selector | str, list[int]] = {}
    for index, check in enumerate(checks):
        part = check.options.get("over") or check.select or played.selector
        selection = (
            Selection("text", played.text_over(part)) if isinstance(part, str) else select(part, sample)
        )
        if not selection.found and check.type not in reference.ON_REPLY:
            # With nothing to look at, `not-contains` must fail too.
            rulings[index] = Ruling(check.negated, selection.text)
        elif check.type == "llm-rubric":
            rubrics.setdefault(part, []).append(index)
        elif check.type == "command":
            rulings[index] = await _run_command(check, selection.text, played, launcher)
        elif check.type in GAMES:
            from apex_refinery.engine.graders.games.referee import rule_on_game

            rulings[index] = rule_on_game(check.type, played.conversation)
        else:
            rulings[index] = reference.rule_on(check, selection.text, reply, played.variant.skill)
    for part, indexes in rubrics.items():
        criteria = [checks[index].value for index in indexes]
        question = Question(played.case.turns, _shown_to_judge(part, played), criteria)
        rulings.update(zip(indexes, await ask_judge(question), strict=True))
    return _scored(played.case, [_outcome(check, rulings[index]) for index, check in enumerate(checks)])


def _outcome(check: Check, ruling: Ruling) -> CheckOutcome:
    label = check.name if check.value is None else f"{check.name}: {as_text(check.value)}"
    return CheckOutcome(label, ruling.holds != check.negated, ruling.detail)


def _scored(case: Case, outcomes: Sequence[CheckOutcome]) -> Grade:
    weighed = [(check.weight, outcome.passed) for check, outcome in zip(case.checks, outcomes, strict=True)]
    score = round(
        sum(weight for weight, passed in weighed if passed) / sum(weight for weight, _ in weighed), 9
    )
    all_passed = all(passed for weight, passed in weighed if weight)
    return Grade(all_passed if case.threshold is None else score >= case.threshold, score, tuple(outcomes))


def _shown_to_judge(part: Selector | str, played: PlayedTrial) -> str:
    parts = [played.text_over(part) if isinstance(part, str) else select(part, played.sample()).text]
    for name, content in played.reply.files.items() if part == WHOLE_OUTPUT or isinstance(part, str) else ():
        text = text_or_none(content)
        parts.append(
            f"[It wrote {name}: {len(content):,} bytes{', not text' if text is None else ''}]\n{text or ''}"
        )
    shown = "\n\n".join(parts)
    if len(shown) > limits.JUDGED_CHARACTERS:
        raise InfrastructureError(
            f"the answer is too long to be judged whole (over {limits.JUDGED_CHARACTERS:,} characters): "
            "select a part of it"
        )
    return shown


async def _run_command(check: Check, text: str, played: PlayedTrial, launcher: Launcher) -> Ruling:
    """In a folder of its own. The check's scripts are laid last, so the subject cannot replace them."""
    scripts = {name: bytes_from_json(content) for name, content in check.options.get("files", {}).items()}
    whole = {"messages": to_json(played.conversation)} if "over" in check.options else {}
    stdin = json.dumps({"output": text, "prompt": played.case.prompt, **whole}).encode()
    files, executable = {**played.sample().files, **scripts}, {*played.variant.executable, *scripts}
    launch = Launch(check.value, check.options.get("timeout", 60), stdin, files, executable)
    outcome = (await launcher.run(launch)).outcome
    said = (outcome.stdout + outcome.stderr).decode(errors="replace").strip()
    # Python exits with 1 for any exception. Only a failed assertion is a ruling.
    last_error = outcome.stderr.strip().rpartition(b"\n")[2]
    crashed = (
        outcome.stderr.startswith((b"Traceback (most", b'  File "'))
        and b"\nAssertionError" not in outcome.stderr
    )
    if outcome.exit_code not in (0, 1) or (outcome.exit_code and crashed):
        reason = last_error.decode(errors="replace")
        raise InfrastructureError(f"the check's command broke down (exit {outcome.exit_code}): {reason}")
    return Ruling(outcome.exit_code == 0, said)
