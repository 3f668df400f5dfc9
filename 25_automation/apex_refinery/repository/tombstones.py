"""Which text of a record may be redacted, and what is left when it is."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

TOMBSTONE = "[redacted]"
# What replaces a record's companion files, whole: the record does not need their content.
COMPANIONS = {
    ".md": b"This proposal was redacted. `apex show` prints what is left of it.\n",
    ".jsonl": b'{"redacted": true}\n',
}

_OF_EDIT = ("edit.diff", "edit.reason", "edit.files.*.hunks.*.inserts")
_FREE_TEXT = {
    "proposal": (
        *("failure", "evidence.*", "root_cause", "patch_summary", "verification.*"),
        *("regression_test", "no_regression_test", *_OF_EDIT),
    ),
    "mistake": ("failure", "evidence.*", "capture.place", "capture.prompt"),
    "lesson": ("title", "what", "why", "where", "learned"),
    "case": (
        *("case.description", "case.turns.*.content", "case.files.*", "case.checks.*.value"),
        *("case.checks.*.options.text", "case.agent.fixtures.*.*.*.*"),
        *("case.agent.process_input.variables.*", "case.agent.process_input.events.*.variables.*"),
    ),
    "experiment": (
        *("hypothesis", "reasons.*", "warnings.*", "design.rounds_reason", "cases.*.prompt"),
        *("variants.*.summary", *(f"variants.*.{place}" for place in _OF_EDIT)),
        *("trials.*.output", "trials.*.error", "trials.*.checks.*.detail", "controls.*.detail"),
        *("interactions.*.personas.*", "traces.*.failure"),
        *("traces.*.answers.*.answer", "traces.*.answers.*.comment", "graphs.*.flows.*.condition"),
        *(f"graphs.*.{part}.*.name" for part in ("elements", "flows", "lanes")),
    ),
    "selection": ("reason", "override_reason"),
    "review": ("ratings.*.comment",),
    "approval": ("reason", "override_reason"),
    "change": ("summary", "rejected_directives.*.text", "rejected_directives.*.reason"),
}

# Takes a place, such as `evidence.*`, and the text there.
Replace = Callable[[str, str], str]


def free_text_of(kind: str) -> tuple[str, ...]:
    return _FREE_TEXT.get(kind, ())


def with_free_text(kind: str, record: Any, replace: Replace) -> Any:
    for place in free_text_of(kind):
        record = _replaced(record, place.split("."), place, replace)
    return record


def _replaced(value: Any, keys: list[str], place: str, replace: Replace) -> Any:
    if not keys:
        return replace(place, value) if isinstance(value, str) and value else value
    if isinstance(value, list) and keys[0] == "*":
        return [_replaced(item, keys[1:], place, replace) for item in value]
    if isinstance(value, dict):
        names = value.keys() if keys[0] == "*" else value.keys() & {keys[0]}
        return value | {name: _replaced(value[name], keys[1:], place, replace) for name in names}
    return value


def substance(kind: str, record: Any) -> str:
    """A digest of all but the free text, which therefore outlasts a redaction."""
    bare = json.dumps(with_free_text(kind, record, lambda place, text: TOMBSTONE), sort_keys=True)
    return "sha256:" + hashlib.sha256(bare.encode()).hexdigest()


def only_lost_text(kind: str, before: Any, after: Any) -> bool:
    """Whether `after` is `before` with tombstones in place of some free text, and nothing else."""
    if substance(kind, before) != substance(kind, after):
        return False
    return all(map(_is_redaction_of, _texts(kind, after), _texts(kind, before)))


def _texts(kind: str, record: Any) -> list[str]:
    found: list[str] = []

    def collect(place: str, text: str) -> str:
        found.append(text)
        return text

    with_free_text(kind, json.loads(json.dumps(record, sort_keys=True)), collect)
    return found


def _is_redaction_of(after: str, before: str) -> bool:
    first, *others = after.split(TOMBSTONE)
    if not others or not before.startswith(first):
        return after == before
    start = len(first)
    for piece in others[:-1]:
        if (start := before.find(piece, start)) < 0:
            return False
        start += len(piece)
    return before[start:].endswith(others[-1])
