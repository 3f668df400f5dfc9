"""The rules of a retry: record an attempt, then say what comes next. Nothing here runs the agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.failures.logs.diagnosis import Diagnosis, cleaned
from apex_refinery.failures.logs.signs import Cause, FailureType
from apex_refinery.failures.retry import lessons, prompts, tree
from apex_refinery.failures.retry.advice import advice_for
from apex_refinery.failures.retry.project import UNATTENDED_PHASES
from apex_refinery.failures.retry.state import RetryState
from apex_refinery.failures.retry.task import Attempt
from apex_refinery.failures.retry.weakened_checks import snapshot_checks, weakenings
from apex_refinery.repository.session import Notify

Status = Literal["passed", "escalated", "needs_approval", "retry"]

_UNFIXABLE_BY_RETRY = (Cause.MISSING_INFRASTRUCTURE, Cause.UNTOUCHED_CODE)
_SILENCEABLE = (FailureType.LINT_ERROR, FailureType.BUILD_ERROR, FailureType.COVERAGE_FAILURE)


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

    def record(
        self, failure: Diagnosis | None, source: str, tried: str = "", changed: tuple[str, ...] = ()
    ) -> None:
        """`failure` is None where the verification passed, but weakened checks still fail it."""
        state = self.state
        failure = self._blamed(failure, changed) if failure else self._weakened()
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
            return self._escalated(reason)
        if self.phase not in UNATTENDED_PHASES:
            reason = f"In the phase {self.phase}, each retry waits for a person."
            return self.outcome("needs_approval", report=self._report("needs_approval", reason))
        return None

    def start_attempt(self, how: str) -> str:
        """Marks an attempt as under way, and returns its prompt."""
        state = self.state
        prompt = prompts.retry_prompt(state, self.phase, self.notify) if state.attempts else None
        if state.guards is None:
            state.guards = snapshot_checks(state.place, state.task.verify)
        state.status, state.pending, self.granted = "open", how, False
        state.save()
        return prompt or prompts.first_prompt(state)

    def outcome(self, status: Status, prompt: str | None = None, report: str | None = None) -> RetryOutcome:
        state = self.state
        path = state.report if status in ("passed", "escalated") else None
        return RetryOutcome(status, state.task.fingerprint, self.phase, state.attempts, prompt, report, path)

    def _why_escalate(self) -> str | None:
        attempts = self.state.attempts
        if attempts[-1].cause in _UNFIXABLE_BY_RETRY:
            return f"A retry cannot help with {advice_for(attempts[-1]).cause}."
        return f"{len(attempts)} attempts failed." if len(attempts) >= limits.ATTEMPTS else None

    def _escalated(self, reason: str) -> RetryOutcome:
        report = self._report("escalated", reason)
        self.state.close("escalated", report)
        return self.outcome("escalated", report=report)

    def _passed(self) -> RetryOutcome:
        report = self._report("passed", f"Attempt {len(self.state.attempts)} passed.")
        self.state.close("passed", report)
        lesson = lessons.note_success(self.state, self.notify) if self.state.attempts[1:] else None
        return self.outcome("passed", report=report).replace(lesson=lesson)

    def _report(self, status: Status, reason: str) -> str:
        return prompts.report(self.state, self.phase, status, reason)

    def _blamed(self, failure: Diagnosis, changed: tuple[str, ...]) -> Diagnosis:
        if not changed:
            return failure
        state = self.state
        touched = {*changed, *(path for attempt in state.attempts for path in attempt.changed)}
        if any(attempt.source != "run" for attempt in state.attempts):
            touched.update(tree.uncommitted(state.place))
        return tree.blamed(state.place, self.folder, failure, touched, state.task.text)

    def _weakened(self) -> Diagnosis | None:
        state = self.state
        if self.allow_test_changes or state.guards is None:
            return None
        silencers = any(attempt.type in _SILENCEABLE for attempt in state.attempts)
        found = list(
            weakenings(state.guards, snapshot_checks(state.place, state.task.verify), silencers=silencers)
        )
        if not found:
            return None
        headline = "The verification passed, but the checks were weakened."
        details = cleaned("\n".join([headline, *found[: limits.LISTED_FILES]]))
        return Diagnosis(FailureType.AGENT_ERROR, Cause.WEAKENED_CHECKS, headline, details)
