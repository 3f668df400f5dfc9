"""The rules of a retry: record an attempt, then write the next prompt or the report. It runs no agent."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common import layout, limits, markdown
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.failures.diagnosis import Cause, Diagnosis, FailureType, cleaned
from apex_refinery.failures.retry import lessons, project
from apex_refinery.failures.retry.advice import advice_for, hypothesis, next_approach
from apex_refinery.failures.retry.state import Attempt, RetryState, mark
from apex_refinery.failures.retry.weakened_checks import snapshot_checks, weakenings
from apex_refinery.repository import templates
from apex_refinery.repository.session import Notify

Status = Literal["passed", "escalated", "needs_approval", "retry"]

_UNFIXABLE_BY_RETRY = (Cause.MISSING_INFRASTRUCTURE, Cause.UNTOUCHED_CODE)
_SILENCEABLE = (FailureType.LINT_ERROR, FailureType.BUILD_ERROR, FailureType.COVERAGE_FAILURE)
_RECALLED_KINDS, _RELATED_SHARE = ("lesson", "proposal", "rejection", "rollback"), 0.3


class RetryOutcome(Struct):
    status: Status
    fingerprint: str
    phase: str
    attempts: list[Attempt]
    prompt: str | None = None
    """The next prompt, where the status is `retry`."""
    report: str | None = None
    report_path: str | None = None
    lesson: str | None = None


@dataclass
class RetryProgress:
    state: RetryState
    folder: Path
    phase: str
    notify: Notify
    granted: bool = False
    """A person allows one more attempt."""
    allow_test_changes: bool = False
    baseline: str | None = None
    """What the verification printed before the first attempt, if this run saw that."""

    def record(
        self,
        failure: Diagnosis | None,
        source: str,
        tried: str = "",
        changed: tuple[str, ...] = (),
        log: str = "",
    ) -> None:
        """`failure` is None where the verification passed, but weakened checks still fail it."""
        state = self.state
        failure = self._blamed(failure, changed, log) if failure else self._weakened()
        tried = cleaned(tried)[-limits.ACCOUNT_CHARACTERS :]
        state.attempts.append(Attempt.of(len(state.attempts) + 1, failure, source, tried, changed))
        state.pending = None
        if failure:
            state.status = "open"
            state.save()
            lessons.note_failure(state)

    def final_outcome(self) -> RetryOutcome | None:
        """The final outcome, or None if another attempt is due."""
        attempts = self.state.attempts
        if attempts and attempts[-1].type is None:
            return self._passed()
        if not attempts or self.granted or self.state.pending == "handed":
            return None
        if reason := self._why_escalate():
            report = self._report("escalated", reason)
            self.state.close("escalated", report)
            return self.outcome("escalated", report=report)
        if self.phase not in project.UNATTENDED_PHASES:
            reason = f"In the phase {self.phase}, each retry waits for a person."
            return self.outcome("needs_approval", report=self._report("needs_approval", reason))
        return None

    def start_attempt(self, how: str) -> str:
        """Marks an attempt as under way, and returns its prompt."""
        state = self.state
        prompt = self._retry_prompt() if state.attempts else None
        if state.guards is None:
            state.guards = snapshot_checks(state.place, state.task.verify)
        state.status, state.pending, self.granted = "open", how, False
        state.save()
        criteria = f"\nSuccess criteria:\n{state.task.criteria}\n" if state.task.criteria else ""
        return prompt or f"{state.task.text}\n{criteria}"

    def outcome(self, status: Status, prompt: str | None = None, report: str | None = None) -> RetryOutcome:
        state = self.state
        path = state.report if status in ("passed", "escalated") else None
        return RetryOutcome(status, state.task.fingerprint, self.phase, state.attempts, prompt, report, path)

    def _why_escalate(self) -> str | None:
        attempts = self.state.attempts
        if attempts[-1].cause in _UNFIXABLE_BY_RETRY:
            return f"A retry cannot help with {advice_for(attempts[-1]).cause}."
        return f"{len(attempts)} attempts failed." if len(attempts) >= limits.ATTEMPTS else None

    def _passed(self) -> RetryOutcome:
        report = self._report("passed", f"Attempt {len(self.state.attempts)} passed.")
        self.state.close("passed", report)
        lesson = lessons.note_success(self.state, self.notify) if self.state.attempts[1:] else None
        return self.outcome("passed", report=report).replace(lesson=lesson)

    def _retry_prompt(self) -> str:
        state, number = self.state, len(self.state.attempts) + 1
        query = f"{state.attempts[-1].headline} {state.task.skill} {state.task.title}"
        hits = lessons.recall(state.place, query, _RECALLED_KINDS, _RELATED_SHARE, self.notify)
        notes = ([f"{label}: {one_line(text, 400)}" for label, text in hit.notes.items()] for hit in hits)
        values = self._template_values() | {
            "number": number,
            "limit": max(number, limits.ATTEMPTS),
            "approach": next_approach(state.attempts),
            "warnings": list(lessons.warnings(state)),
            "lessons": [markdown.block("\n".join(lines)) for lines in notes],
        }
        text = templates.render(*project.prompt_template(state.place), values)
        return f"{mark(state.task.fingerprint, number)}\n{text}"

    def _report(self, status: Status, reason: str) -> str:
        values = self._template_values() | {"status": status, "reason": reason}
        values |= {"fingerprint": self.state.task.fingerprint, "hypothesis": hypothesis(self.state.attempts)}
        return templates.render(layout.RETRY_REPORT, layout.shipped_text(layout.RETRY_REPORT), values)

    def _template_values(self) -> dict[str, Any]:
        task, attempts = self.state.task, list(map(_shown, self.state.attempts))
        return {
            "task": task.text,
            "criteria": task.criteria,
            "verify": task.verify and markdown.code(task.verify),
            "skill": task.skill and markdown.code(task.skill),
            "phase": self.phase,
            "attempts": attempts,
            "last": attempts[-1],
        }

    def _blamed(self, failure: Diagnosis, changed: tuple[str, ...], log: str) -> Diagnosis:
        """An error that appeared with an attempt is the attempt's, whichever file it is reported in."""
        if not changed:
            return failure
        state = self.state
        touched = {*changed, *(path for attempt in state.attempts for path in attempt.changed)}
        if any(attempt.source != "run" for attempt in state.attempts):
            touched.update(project.uncommitted(state.place))
        if self.baseline is not None:
            is_new = bool(_errors(log, failure) - _errors(self.baseline, failure))
        else:
            was_blamed = (it.headline == failure.headline for it in state.attempts if it.source == "run")
            is_new = any(was_blamed) or project.uses_any(state.place, self.folder, failure.files, touched)
        if is_new:
            return failure
        return project.blamed(state.place, self.folder, failure, touched, state.task.text)

    def _weakened(self) -> Diagnosis | None:
        state = self.state
        if self.allow_test_changes or state.guards is None:
            return None
        silencers = any(attempt.type in _SILENCEABLE for attempt in state.attempts)
        now = snapshot_checks(state.place, state.task.verify)
        found = list(weakenings(state.guards, now, silencers=silencers))
        if not found:
            return None
        headline = "The verification passed, but the checks were weakened."
        details = cleaned("\n".join([headline, *found[: limits.LISTED_FILES]]))
        return Diagnosis(FailureType.AGENT_ERROR, Cause.WEAKENED_CHECKS, headline, details)


def _errors(log: str, failure: Diagnosis) -> set[str]:
    """The lines that state the failure or name its files, without numbers, which shift."""
    marks = (failure.headline.rstrip("…"), *failure.files)
    return {re.sub(r"\d+", "", it) for it in cleaned(log).split("\n") if any(mark in it for mark in marks)}


def _shown(attempt: Attempt) -> dict[str, Any]:
    """Text from logs is fenced here, so that no template can omit the fence."""
    return advice_for(attempt).as_dict() | {
        "number": attempt.attempt,
        "type": attempt.type,
        "headline": markdown.code(attempt.headline),
        "details": markdown.block(attempt.details or attempt.headline),
        "tried": attempt.tried and markdown.block(attempt.tried),
        "changed": ", ".join(map(markdown.code, attempt.changed)),
        "watched": attempt.source == "run",
    }
