"""A task, its attempts, and how they are stored: a summary file, and while it is open, count and history."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output, one_line, visible
from apex_refinery.failures.diagnosis import Diagnosis
from apex_refinery.failures.memory.local import LocalMemory
from apex_refinery.failures.retry.project import COGNITIVE_OS
from apex_refinery.failures.retry.weakened_checks import FileChecks

FINGERPRINT = r"[0-9a-f]{16}"
_LOCK_WAIT_SECONDS = 3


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
        if it := failure:
            return cls(number, it.type, now, it.excerpt, it.cause, it.headline, source, tried, changed)
        return cls(number, None, now, source=source, tried=tried, changed=changed)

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


class TaskBusy(ApexError):
    """Another process is retrying the same task."""


@dataclass
class RetryState:
    place: LocalMemory
    task: RetryTask
    attempts: list[Attempt] = field(default_factory=list)
    status: str = "open"
    """`open`, `passed` or `escalated`."""
    pending: str | None = None
    """While an attempt is under way: `launched` by Apex, or `handed` to an orchestrator."""
    guards: dict[str, FileChecks] | None = None
    """The tests and checks as they stood before the first attempt that Apex saw."""
    report: str | None = None
    is_new: bool = False
    """Whether nothing was stored for this task before."""

    @classmethod
    def load(cls, place: LocalMemory, fingerprint: str) -> "RetryState | None":
        with suppress(OSError, ValueError, TypeError, KeyError):
            kept = json.loads((place.state / "retry" / f"{fingerprint}.json").read_bytes())
            state = cls(place, RetryTask(*kept.pop("task")), _attempts(kept.pop("history")), **kept)
            if state.status == "open":
                state.attempts = state.history()
            return state
        return None

    def save(self) -> None:
        """Writes the history before the summary and removes it after, so an open task always has one."""
        history = "".join(json.dumps(attempt.as_dict()) + "\n" for attempt in self.attempts)
        if self.status == "open":
            _write(self._file("history"), history)
            _write(self._file("count"), f"{len(self.attempts)}\n")
        kept = {name: getattr(self, name) for name in ("task", "status", "pending", "guards", "report")}
        kept["history"] = "" if self.status == "open" else history
        summary = self.place.folder("retry") / f"{self.task.fingerprint}.json"
        _write(summary, json.dumps(kept, default=RetryTask.as_tuple))
        for suffix in ("count", "history") if self.status != "open" else ():
            self._file(suffix).unlink(missing_ok=True)

    def close(self, status: str, report: str) -> None:
        stamp = self.attempts[-1].timestamp.translate(str.maketrans("", "", ":-"))
        path = self.place.folder("retry/reports") / f"{self.task.fingerprint}-{stamp}-{len(self.attempts)}.md"
        _write(path, report)
        self.status, self.pending, self.report = status, None, str(path)
        self.guards = None if status == "passed" else self.guards
        self.save()

    def _file(self, suffix: str) -> Path:
        shared = self.place.root / COGNITIVE_OS
        folder = shared / "metrics" / "auto-refine" if shared.is_dir() else self.place.state / "retry"
        return folder / f"{self.task.fingerprint}.{suffix}"

    def history(self) -> list[Attempt]:
        try:
            return _attempts(decode_output(self._file("history").read_bytes()))
        except FileNotFoundError:
            return []


@contextmanager
def locked_state(place: LocalMemory, task: RetryTask) -> Iterator[RetryState]:
    """The task's state, under a lock of its own, so that other tasks can run in parallel."""
    lock = FileLock(place.folder("retry/locks") / task.fingerprint)
    try:
        lock.acquire(timeout=_LOCK_WAIT_SECONDS)
    except Timeout:
        raise TaskBusy("This task is being retried by another command.", "Let that one finish.") from None
    try:
        if state := RetryState.load(place, task.fingerprint):
            state.task = state.task.replace(**{name: it for name, it in task.as_dict().items() if it})
        else:  # There is no summary file. If the history file is still there, the count continues.
            attempts = RetryState(place, task).history()
            state = RetryState(place, task, attempts, is_new=not attempts)
        yield state if state.status != "passed" else RetryState(place, task)
    finally:
        lock.release()


def unfinished(place: LocalMemory) -> Iterator[RetryState]:
    """The tasks that have not passed, the most recently changed first."""
    paths = sorted((place.state / "retry").glob("*.json"), key=lambda it: it.stat().st_mtime_ns, reverse=True)
    states = (RetryState.load(place, path.stem) for path in paths)
    return (state for state in states if state and state.attempts and state.status != "passed")


def _attempts(lines: str) -> list[Attempt]:
    attempts = []
    for line in lines.splitlines():
        with suppress(ValueError, TypeError):
            attempt = Attempt(**json.loads(line))
            attempts.append(attempt.replace(changed=tuple(attempt.changed)))
    return attempts


def _write(path: Path, text: str) -> None:
    write_atomically(path, text.encode(errors="replace"), name=f".{path.name}.tmp")
