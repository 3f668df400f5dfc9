"""A task, its attempts, and the fingerprint that ties them together."""

import hashlib
import re
import unicodedata
from datetime import UTC, datetime

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, visible
from apex_refinery.failures.logs.diagnosis import Diagnosis

FINGERPRINT = r"[0-9a-f]{16}"


class RetryTask(Struct):
    text: str
    criteria: str = ""
    verify: str = ""
    """For the prompt. A stored command is never run."""
    skill: str = ""

    def cleaned(self) -> "RetryTask":
        if sum(map(len, self.as_tuple())) > limits.TASK_CHARACTERS:
            raise ApexError(
                f"The task is longer than {limits.TASK_CHARACTERS:,} characters.",
                "Put the details in a file, and name the file in the task.",
            )
        return RetryTask(*(visible(redact(part.replace("\r\n", "\n"))).strip() for part in self.as_tuple()))

    @property
    def title(self) -> str:
        return one_line(self.text, 80)

    @property
    def fingerprint(self) -> str:
        """Hashes the whole text, so that tasks that start alike differ."""
        words = unicodedata.normalize("NFC", " ".join(self.text.split()))
        return hashlib.sha256(words.encode()).hexdigest()[:16]


class Attempt(Struct):
    """A line of `<fingerprint>.history`. One that passed has no type."""

    attempt: int
    type: str | None
    timestamp: str
    details: str = ""
    cause: str | None = None
    headline: str = ""
    source: str = "run"
    tried: str = ""
    """What the agent said that it did."""
    changed: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, number: int, failure: Diagnosis | None, source: str, tried: str, changed: tuple[str, ...]
    ) -> "Attempt":
        now = datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
        changed = tuple(one_line(redact(path)) for path in changed[: limits.LISTED_FILES])
        made = cls(number, None, now, source=source, tried=tried, changed=changed)
        if failure is None:
            return made
        return made.replace(
            type=failure.type, details=failure.excerpt, cause=failure.cause, headline=failure.headline
        )

    @property
    def pattern(self) -> str:
        """The error without its line numbers, values and timings."""
        return f"{self.type} " + re.sub(r"(?<![\w.])-?\d[\d.]*", "#", self.headline)


def mark(fingerprint: str, attempt: int) -> str:
    """The first line of a retry prompt. It ties the prompt to its task, and makes each prompt unique."""
    return f"[apex-retry {fingerprint} attempt {attempt}]"


def marked_fingerprint(prompt: str) -> str | None:
    found = re.search(rf"\[apex-retry ({FINGERPRINT}) attempt \d+\]|\A({FINGERPRINT})\Z", prompt)
    return found and (found[1] or found[2])
