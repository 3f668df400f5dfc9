"""Finding the captures in transcripts, reports and logs."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import dropwhile
from pathlib import Path

from apex_refinery.agents.transcripts import events_in, is_transcript
from apex_refinery.common import limits
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.junit import failed_tests
from apex_refinery.common.text import decode_file, decode_output, read_bytes
from apex_refinery.failures.capture.captures import Capture, capture_id, ending, quote, utc_timestamp
from apex_refinery.failures.capture.conversation import Classifier, captures_in, opens_turn
from apex_refinery.failures.diagnosis import cleaned, diagnose

_IN_SKILL = r"(?:^|/)skills/([\w-]+)/"
# The summary lines of pytest, which name each failed test.
_FAILED = r"(?m)^((?:FAILED|ERROR) (\S+?)::.*)"
_TRACE_CHARACTERS = 1000
_SUFFIXES = (".jsonl", ".xml", ".log")
_FIRST_WINDOW_BYTES = 16 * limits.MEGABYTE


def _of_report(path: Path) -> Iterator[Capture]:
    """A JUnit report or a log. A failure is a skill's only if it lies in that skill's folder."""
    text = _end_of(path)
    is_junit = text.lstrip().startswith("<") and re.search(r"<(?:\w+:)?test(?:suite|case|run)", text)
    return _of_junit(path) if is_junit or path.suffix.lower() == ".xml" else _of_log(path, text)


def _of_junit(path: Path) -> Iterator[Capture]:
    try:
        report = read_bytes(path, limits.RECORD_BYTES)
    except Unreadable as error:
        raise ApexError(f"{path} cannot be read: {error}.", "Split the report, then rerun.") from None
    run = hashlib.sha256(report).hexdigest()
    for test in failed_tests(report, str(path)):
        text = f"{test.name} failed" + (f": {test.message}" if test.message else "")
        # Without a file, the name is most often its path with dots.
        file = test.file or re.sub(r"(?<=\w)\.", "/", test.name)
        yield _capture(path, run, "junit", text, test.detail, file)


def _of_log(path: Path, log: str) -> Iterator[Capture]:
    run = hashlib.sha256(log.encode()).hexdigest()
    if found := diagnose(log):
        tests = re.findall(_FAILED, cleaned(log))
        for text, file in tests or [(found.headline, "".join(found.files[:1]))]:
            yield _capture(path, run, "log", text, "" if tests[1:] else found.excerpt, file)


def _capture(path: Path, run: str, source: str, text: str, trace: str, file: str) -> Capture:
    file = quote(file).replace("\\", "/")
    inside = re.search(_IN_SKILL, file)
    return Capture(
        id=capture_id(run, text),
        skill=inside[1] if inside else None,
        kind="test_failure",
        text=quote(text),
        place=quote(f"{source} {path.name}"),
        at=utc_timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()),
        context=ending(trace, _TRACE_CHARACTERS) or None,
        folder=file or None,
    )


def _end_of(path: Path) -> str:
    with path.open("rb") as file:
        try:
            mark = decode_file(file.read(4), "replace").encode("")
        except Unreadable as error:
            raise ApexError(f"{path} cannot be read: {error}.", "Convert it to UTF-8.") from None
        # A multiple of four keeps wide characters whole.
        file.seek(max((path.stat().st_size - limits.CAPTURED_LOG_BYTES) // 4 * 4, len(mark)))
        text = decode_output(mark + file.read(limits.CAPTURED_LOG_BYTES + 4))
    if "\0" in text[:1000] and path.suffix.lower() != ".xml":
        raise ApexError(f"{path} is not text.", "Give a transcript, a JUnit XML report or a test log.")
    return text.replace("\r\n", "\n")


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


def captures_of(
    path: Path, is_correction: Classifier, notify: Callable[[str], None], with_doubtful: bool = False
) -> list[Capture]:
    if is_transcript(path):
        kept, has_more = _of_transcript(path, is_correction, with_doubtful)
    elif path.suffix.lower() in (".jsonl", ".json"):
        notify(f"{path.name} is skipped: it is not a transcript of a known agent ({', '.join(AGENTS)}).")
        return []
    else:
        kept, has_more = _newest(_of_report(path))
    if has_more:
        notify(f"Only the newest {len(kept):,} captures of {path.name} are kept.")
    return kept


def _of_transcript(path: Path, is_correction: Classifier, with_doubtful: bool) -> tuple[list[Capture], bool]:
    """Only the newest captures are kept, so this reads a growing window at the end of the file."""
    window = _FIRST_WINDOW_BYTES
    while 2 * window < path.stat().st_size:
        whole_turns = dropwhile(lambda it: not opens_turn(it[1]), events_in(path, window))
        kept, has_more = _newest(captures_in(whole_turns, is_correction, with_doubtful))
        if has_more:
            return kept, True
        window = window * 3 * limits.CAPTURES_PER_FILE // (2 * len(kept) or 1)
    return _newest(captures_in(events_in(path), is_correction, with_doubtful))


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
