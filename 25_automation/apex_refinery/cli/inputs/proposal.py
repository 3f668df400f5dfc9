"""Gathering a proposal's fields from flags, `key=value` words, files and standard input."""

import json
import re
from collections.abc import Sequence
from typing import Any

from apex_refinery.cli.inputs.options import InputReader, source_name
from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.text import one_line

# Pi's names for the same fields, and the proposal record's own.
_OTHER_NAMES = {
    "skill": "target",
    "rootCauseHypothesis": "root_cause",
    "patchSummary": "patch_summary",
    "regressionTest": "regression_test",
    "verificationSteps": "verify",
    "verification": "verify",
}
_KEY_VALUE = re.compile(
    r"(?s)(target|skill|failure|evidence|root[-_]cause|patch[-_]summary|regression[-_]test)=(.*)"
)


def proposal_fields(words: Sequence[str], flags: dict[str, Any]) -> dict[str, Any]:
    inputs = InputReader()
    failure_file, evidence_files = flags.pop("failure_file"), flags.pop("evidence_file")
    junit, input_file, patch = flags.pop("from_junit"), flags.pop("input_file"), flags.pop("patch", None)
    if failure_file and flags["failure"]:
        raise ApexError("--failure and --failure-file exclude each other.", "Give one of them.")
    given = _from_file(inputs, input_file) if input_file else {}
    given |= _from_words(words)
    given |= {key: inputs.literal(value) for key, value in flags.items() if value not in (None, (), False)}
    given |= {key: inputs.text(name) for key, name in (("failure", failure_file), ("patch", patch)) if name}
    if patch and not given["patch"].strip():
        raise ApexError(
            f"{source_name(patch)} is empty.", "Give --patch a unified diff, such as `git diff` prints."
        )
    if evidence_files or junit:
        stated = given.get("evidence") or []
        earlier = stated if isinstance(stated, list) else [stated]
        given["evidence"] = [*earlier, *map(inputs.text, evidence_files)]
    if junit:
        from apex_refinery.changes.proposals.groups import with_failed_tests

        given = with_failed_tests(given, inputs.data(junit, limits.RECORD_BYTES), source_name(junit))
    if not given.get("target"):
        raise ApexError("No skill is named.", "Name it first: `apex improve-skill SKILL --failure TEXT`.")
    return given


def _from_words(words: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for word in words:
        pair = _KEY_VALUE.fullmatch(word)
        key, value = (pair[1].replace("-", "_"), pair[2]) if pair else ("target", word)
        key = _OTHER_NAMES.get(key, key)
        if key == "evidence":
            given.setdefault(key, []).append(value)
        elif given.setdefault(key, value) != value:
            raise ApexError(
                f"'{one_line(word, 80)}' is one word too many: the {key} is already given.",
                'Put quotes around text with spaces: --failure "Asked six questions at once".',
            )
    return given


def _from_file(inputs: InputReader, name: str) -> dict[str, Any]:
    text = inputs.text(name)
    try:
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        try:
            document = yaml_io.load(text)
        except Unreadable as error:
            raise ApexError(f"{source_name(name)}: {error}", "Correct it. It may be YAML or JSON.") from None
    if not isinstance(document, dict):
        raise ApexError(
            f"{source_name(name)} holds no fields.", "Write it as keys and values, such as `failure: TEXT`."
        )
    return {_OTHER_NAMES.get(key, str(key)): value for key, value in document.items()}
