"""From paths to captures."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from apex_refinery.base import limits
from apex_refinery.base.errors import ApexError
from apex_refinery.capture.captures import Capture
from apex_refinery.capture.conversation import Classifier, captures_in
from apex_refinery.capture.reports import captures_in_report
from apex_refinery.capture.transcripts.agents import events_in, is_transcript

_SUFFIXES = (".jsonl", ".xml", ".log")


def files_at(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(it for it in path.rglob("*") if it.suffix in _SUFFIXES and it.is_file())
        elif path.is_file():
            yield path
        elif path.exists():
            raise ApexError(f"{path} is not a regular file.", "Save its content to a file, and give that.")
        else:
            raise ApexError(f"{path} does not exist.", "Give a transcript, a JUnit XML report or a test log.")


def captures_of(path: Path, is_correction: Classifier, notify: Callable[[str], None]) -> list[Capture]:
    found = captures_in(events_in(path), is_correction) if is_transcript(path) else captures_in_report(path)
    kept: dict[str, Capture] = {}
    dropped = 0
    for capture in found:
        kept.setdefault(capture.id, capture)
        if len(kept) > limits.CAPTURES_PER_FILE:
            del kept[next(iter(kept))]
            dropped += 1
    if dropped:
        notify(f"Only the newest {len(kept):,} captures of {path.name} are kept, and {dropped:,} are not.")
    return list(kept.values())
