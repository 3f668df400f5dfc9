"""Finding the captures in transcripts, reports and logs."""

from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile
from pathlib import Path

from apex_refinery.agents.events import Event, UserPrompt
from apex_refinery.agents.transcripts.reader import events_in, is_transcript
from apex_refinery.common import limits
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.capture.conversation import Classifier, captures_in
from apex_refinery.failures.capture.corrections.own_words import typed
from apex_refinery.failures.capture.reports import captures_in_report

_SUFFIXES = (".jsonl", ".xml", ".log")
_FIRST_WINDOW_BYTES = 16 * limits.MEGABYTE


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
    if is_transcript(path):
        kept, has_more = _of_transcript(path, is_correction)
    elif path.suffix.lower() in (".jsonl", ".json"):
        notify(f"{path.name} is skipped: it is not a transcript of a known agent ({', '.join(AGENTS)}).")
        return []
    else:
        kept, has_more = _newest(captures_in_report(path))
    if has_more:
        notify(f"Only the newest {len(kept):,} captures of {path.name} are kept.")
    return kept


def _of_transcript(path: Path, is_correction: Classifier) -> tuple[list[Capture], bool]:
    """Only the newest captures are kept, so this reads a growing window at the end of the file."""
    window = _FIRST_WINDOW_BYTES
    while 2 * window < path.stat().st_size:
        whole_turns = dropwhile(lambda it: not _opens_turn(it[1]), events_in(path, window))
        kept, has_more = _newest(captures_in(whole_turns, is_correction))
        if has_more:
            return kept, True
        window = window * 3 * limits.CAPTURES_PER_FILE // (2 * len(kept) or 1)
    return _newest(captures_in(events_in(path), is_correction))


def _opens_turn(event: Event) -> bool:
    return isinstance(event, UserPrompt) and bool(typed(event.text))


def _newest(found: Iterable[Capture]) -> tuple[list[Capture], bool]:
    """The newest captures, and whether there were more."""
    kept: dict[str, Capture] = {}
    has_more = False
    for capture in found:
        kept.setdefault(capture.id, capture)
        if len(kept) > limits.CAPTURES_PER_FILE:
            del kept[next(iter(kept))]
            has_more = True
    return list(kept.values()), has_more
