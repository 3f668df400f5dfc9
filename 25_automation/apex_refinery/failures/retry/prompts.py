"""The retry prompt and the report. Text from logs is fenced here, so no template can omit the fence."""

from typing import Any

from apex_refinery.common import layout, limits, markdown
from apex_refinery.common.text import one_line
from apex_refinery.failures.retry import lessons
from apex_refinery.failures.retry.advice import advice_for, hypothesis, next_approach
from apex_refinery.failures.retry.project import prompt_template
from apex_refinery.failures.retry.state import RetryState
from apex_refinery.failures.retry.task import Attempt, mark
from apex_refinery.repository import templates
from apex_refinery.repository.session import Notify

_RECALLED_KINDS, _RELATED_SHARE = ("lesson", "proposal", "rejection", "rollback"), 0.3


def first_prompt(state: RetryState) -> str:
    task = state.task
    return f"{task.text}\n" + (f"\nSuccess criteria:\n{task.criteria}\n" if task.criteria else "")


def retry_prompt(state: RetryState, phase: str, notify: Notify) -> str:
    number = len(state.attempts) + 1
    values = _values(state, phase) | {
        "number": number,
        "limit": max(number, limits.ATTEMPTS),
        "approach": next_approach(state.attempts),
        "warnings": list(lessons.warnings(state)),
        "lessons": _lessons(state, notify),
    }
    return f"{mark(state.task.fingerprint, number)}\n" + templates.render(
        *prompt_template(state.place), values
    )


def report(state: RetryState, phase: str, status: str, reason: str) -> str:
    values = _values(state, phase) | {"status": status, "reason": reason}
    values |= {"fingerprint": state.task.fingerprint, "hypothesis": hypothesis(state.attempts)}
    return templates.render(layout.RETRY_REPORT, layout.shipped_text(layout.RETRY_REPORT), values)


def _values(state: RetryState, phase: str) -> dict[str, Any]:
    task, attempts = state.task, list(map(_shown, state.attempts))
    return {
        "task": task.text,
        "criteria": task.criteria,
        "verify": task.verify and markdown.code(task.verify),
        "skill": task.skill and markdown.code(task.skill),
        "phase": phase,
        "attempts": attempts,
        "last": attempts[-1],
    }


def _shown(attempt: Attempt) -> dict[str, Any]:
    return advice_for(attempt).as_dict() | {
        "number": attempt.attempt,
        "type": attempt.type,
        "headline": markdown.code(attempt.headline),
        "details": markdown.block(attempt.details or attempt.headline),
        "tried": attempt.tried and markdown.block(attempt.tried),
        "changed": ", ".join(map(markdown.code, attempt.changed)),
        "watched": attempt.source == "run",
    }


def _lessons(state: RetryState, notify: Notify) -> list[str]:
    query = f"{state.attempts[-1].headline} {state.task.skill} {state.task.title}"
    hits = lessons.recall(state.place, query, _RECALLED_KINDS, _RELATED_SHARE, notify)
    return [
        markdown.block("\n".join(f"{label}: {one_line(text, 400)}" for label, text in hit.notes.items()))
        for hit in hits
    ]
