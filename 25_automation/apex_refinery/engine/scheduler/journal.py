"""A run's folder: an append-only log that survives any kill, the transcripts, a lock and a stop request."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from apex_refinery.common.errors import ApexError, Refusal

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOG, TRANSCRIPTS, STOP = "log.jsonl", "transcripts.jsonl", "stop"
_ENCODE = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=msgspec.to_builtins).encode


class Appender:
    """Each entry reaches the operating system before `write` returns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open(path, "a+b", buffering=0)  # noqa: SIM115 - closed in `close`
        self._file.truncate(self._end_of_whole_lines())

    def write(self, entry: object) -> None:
        rest = (_ENCODE(entry) + "\n").encode()
        if self._file.closed:
            return
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            # Nothing may follow a torn line.
            self._file.close()
            remedy = "Free some space, then run again to resume."
            raise ApexError(f"Cannot write {self._path}: {error.strerror}.", remedy) from None

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                os.fsync(self._file.fileno())

    def _end_of_whole_lines(self) -> int:
        end = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(0, end - 65536))
            if (last := self._file.read(end - start).rfind(b"\n")) >= 0:
                return start + last + 1
            end = start
        return 0


def entries(path: Path) -> Iterator[dict[str, Any]]:
    """A last line without its line break was torn by a kill, or is being written."""
    if not path.exists():
        return
    with open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                yield dict(json.loads(line))
            except (ValueError, TypeError):
                raise damaged(path, f"line {number} is not a JSON object") from None


def damaged(path: Path, reason: str) -> ApexError:
    return ApexError(f"{path} is damaged: {reason}.", "Remove the run's folder, and run afresh.")


def _lock(folder: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(folder / "lock")


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """The operating system frees the lock when its holder dies."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Long enough to outlast another process that only asks `is_running`.
            stack.enter_context(_lock(folder).acquire(timeout=0.3))
        except TimeoutError:
            raise Refusal(f"The run in {folder} is already going.", "Wait for it, or stop it.") from None
        except OSError as error:
            raise ApexError(f"Cannot use {folder}: {error.strerror}.", "Name a writable folder.") from None
        try:
            (folder / STOP).unlink(missing_ok=True)
            yield
        finally:
            (folder / STOP).unlink(missing_ok=True)


def is_running(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    try:
        with _lock(folder).acquire(timeout=0.1):
            return False
    except TimeoutError:
        return True


def request_stop(folder: Path) -> bool:
    """From any process. False if nothing is running there."""
    running = is_running(folder)
    if running:
        (folder / STOP).touch()
    return running
