"""A failure that was found, and that nobody has filed yet."""

import hashlib
import json
import os
from contextlib import suppress
from datetime import UTC, datetime

from apex_refinery.common import limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, visible

# Redaction sees this far past a cut, so it still recognises a secret that the cut would split.
_MARGIN = 8_000


class Capture(Struct, forbid_unknown_fields=True):
    """Every text in it is redacted."""

    id: str
    skill: str | None
    kind: str
    """`correction`, `tool_error`, `interruption` or `test_failure`."""
    text: str
    place: str
    at: str | None = None
    """When it happened."""
    prompt: str | None = None
    """What the user had asked for."""
    context: str | None = None
    """The reply that was corrected, the command that failed, or a test's trace."""
    folder: str | None = None
    """Where the agent found the skill, or the failed test's file. It is never filed."""
    sign: str | None = None
    """What marks a correction: `refusal`, `interruption`, `retry`, `wording` or `sorted`. Else `doubt`."""
    text_hash: str | None = None
    """Of the skill's instructions, as the transcript shows them."""
    digest: str | None = None
    """Of the version that ran, if that is known to be an earlier one."""

    @property
    def is_doubtful(self) -> bool:
        return self.sign == "doubt"


def capture_id(*identity: str) -> str:
    return "CAP-" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]


def safe(text: str) -> str:
    home = os.path.expanduser("~")
    text = text.replace(f"{home}/", "~/").replace(f"{home}\\", "~\\") if len(home) > 3 else text
    return visible(redact(text.replace("\r\n", "\n"))).strip()


def opening(text: str, width: int) -> str:
    kept = safe(text[: width + _MARGIN])
    return kept if len(kept) <= width else kept[: width - 1].rstrip() + "…"


def ending(text: str, width: int) -> str:
    kept = safe(text[-width - _MARGIN :])
    return kept if len(kept) <= width else "…" + kept[1 - width :].lstrip()


def quote(text: str) -> str:
    return one_line(opening(text, limits.QUOTE_CHARACTERS))


def utc_timestamp(timestamp: str) -> str | None:
    """In the format of change records, which sorts as text."""
    with suppress(ValueError, OverflowError, OSError):
        utc = datetime.fromisoformat(timestamp).astimezone(UTC)
        return utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return None
