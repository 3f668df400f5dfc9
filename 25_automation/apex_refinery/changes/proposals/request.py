"""What a user asks `improve-skill` or `plan` for: validated, normalised and redacted."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import msgspec

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.schemas import Schema, shipped_schema
from apex_refinery.common.structs import Struct

_PROSE = ("failure", "root_cause", "patch_summary", "regression_test", "no_regression_test")
_EXCLUSIVE = (("append", "patch", "from_worktree"), ("regression_test", "no_regression_test"))


class ProposalRequest(Struct):
    target: str
    source: str | None = None
    failure: str | None = None
    evidence: tuple[str, ...] = ()
    root_cause: str | None = None
    patch_summary: str | None = None
    regression_test: str | None = None
    no_regression_test: str | None = None
    verify: tuple[str, ...] = ()
    append: str | None = None
    patch: str | None = None
    from_worktree: bool = False
    id: str | None = None
    supersedes: str | None = None
    mistakes: tuple[str, ...] = ()
    group: str | None = None
    adrs: tuple[str, ...] = ()
    had_secrets: bool = False

    def given(self) -> set[str]:
        return {name for name, value in self.as_dict().items() if value} - {"target", "had_secrets"}


def parse_request(given: Mapping[str, Any], schema: Schema | None = None) -> ProposalRequest:
    """`schema` is the repository's own. The input must also keep the shape that this version reads."""
    if isinstance(given.get("failure"), str) and not given["failure"].strip():
        raise ApexError(
            "The failure is empty.", 'Say what went wrong: --failure "Asked six questions at once".'
        )
    cleaned = {key: _normalised(key, value) for key, value in given.items()}
    values = {key: value for key, value in cleaned.items() if value not in (None, "", [], False)}
    for each in filter(None, (schema, shipped_schema(layout.REQUEST_SCHEMA))):
        for violation in each.violations(values):
            raise ApexError(
                f"Unusable input: {violation}", f"Correct it. {layout.REQUEST_SCHEMA} has the rules."
            )
    for group in _EXCLUSIVE:
        if len(both := [f"--{key.replace('_', '-')}" for key in group if key in values]) > 1:
            raise ApexError(f"{' and '.join(both)} exclude each other.", "Give one of them.")
    if "id" in values and redact(values["id"]) != values["id"]:
        raise ApexError(
            "The id holds something that looks like a secret.", "Choose another, or leave it out."
        )
    safe = values | {key: redact(values[key]) for key in _PROSE if key in values}
    safe |= {key: [redact(it) for it in values[key]] for key in ("evidence", "verify") if key in values}
    return msgspec.convert(safe | {"had_secrets": safe != values}, ProposalRequest)


def clean_text(text: str) -> str:
    """One spelling for the same text, whichever system it was typed on."""
    valid = text.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", valid.replace("\r\n", "\n")).strip()


def require_reason(given: str, hint: str) -> str:
    if not (reason := redact(clean_text(given))):
        raise ApexError("The reason is empty.", f"{hint}: --reason TEXT.")
    return reason


def _normalised(key: str, value: Any) -> Any:
    if key in ("evidence", "verify", "mistakes", "adrs") and isinstance(value, str | list | tuple):
        items = [value] if isinstance(value, str) else value
        cleaned = (clean_text(item) if isinstance(item, str) else item for item in items)
        return [item for item in cleaned if item != ""]
    if not isinstance(value, str) or key == "target":
        return value
    if key in ("append", "patch"):  # These become a skill's bytes, so indentation and Unicode form matter.
        text = value.encode(errors="backslashreplace").decode().replace("\r\n", "\n")
        return text if key == "patch" else text.lstrip("\n").rstrip()
    return clean_text(value)
