"""A regression case, drafted from the prompt that a captured mistake came of."""

from collections.abc import Sequence

from apex_refinery.common import yaml_io
from apex_refinery.repository.record_types import MistakeRecord
from apex_refinery.repository.tombstones import TOMBSTONE

_RUBRICS = {
    "correction": "The answer gives the user no cause for this correction: {}",
    "tool_error": "The request is carried out without running into this error: {}",
    "interruption": "The request is carried out without the step at which the user had to stop it: {}",
}


def drafted_case(mistakes: Sequence[MistakeRecord]) -> str | None:
    """In the form in which an experiment runs a proposal's regression test."""
    for mistake in mistakes:
        captured = mistake.capture
        if captured and captured.kind in _RUBRICS and captured.prompt not in (None, TOMBSTONE):
            check = {"type": "llm-rubric", "value": _RUBRICS[captured.kind].format(mistake.failure)}
            case = {"id": captured.id.lower(), "prompt": captured.prompt, "assert": [check]}
            return yaml_io.dump(case).strip()
    return None
