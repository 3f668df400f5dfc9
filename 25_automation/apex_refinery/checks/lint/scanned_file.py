"""A file as the rules scan it: its bytes, its encoding problems, and its Markdown links and code blocks."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, TypeVar

import re2

from apex_refinery.checks.lint import rules
from apex_refinery.common import frontmatter, limits
from apex_refinery.common.errors import OverLimit, Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import Utf32Text, decode, decode_file, one_line, read_bytes

T = TypeVar("T")
_TOO_MANY = (
    f"A scan stopped at its limit of {limits.LINT_SUSPECTS_PER_FILE:,} suspect lines, links or mentions."
)
_SCAN_STOPPED = f"A scan stopped at its limit of {limits.LINT_FINDINGS_PER_SCAN:,} findings."
_PARSING_STOPPED = (
    f"Links and code blocks are read only up to the limit of {limits.LINKED_MARKDOWN_BYTES:,} bytes."
)


@cache
def _compiled(pattern: str) -> Any:
    """RE2 tries all of a pattern's alternatives in one pass, where `re` tries each at every position."""
    options = re2.Options()
    options.encoding, options.never_capture = re2.Options.Encoding.LATIN1, True
    return re2.compile(pattern.encode(), options)


class ScannedFile:
    """A file as valid UTF-8 with LF line ends. RE2 scans bytes, so every offset counts bytes."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data
        # A message for each limit that stopped a scan early.
        self.limits_reached: set[str] = set()

    def line_number(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1

    def line_span(self, offset: int) -> tuple[int, int]:
        end = self.data.find(b"\n", offset)
        return self.data.rfind(b"\n", 0, offset) + 1, len(self.data) if end < 0 else end

    def holds(self, pattern: str, start: int = 0, end: int | None = None) -> bool:
        return _compiled(pattern).search(self.data, start, end) is not None

    def lines_with(self, pattern: str) -> list[tuple[int, int]]:
        """The span of each line in which the pattern matches. It is in RE2's syntax, and matches bytes."""
        search = _compiled(pattern).search
        lines: list[tuple[int, int]] = []
        while found := search(self.data, lines[-1][1] if lines else 0):
            if len(lines) == limits.LINT_SUSPECTS_PER_FILE:
                self.limits_reached.add(_TOO_MANY)
                break
            lines.append(self.line_span(found.start()))
        return lines

    def capped(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Stops a scan at the limit, because finding each line number takes time."""
        return self.first(findings, limits.LINT_FINDINGS_PER_SCAN, _SCAN_STOPPED)

    def matches(self, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
        return self.first(pattern.finditer(self.data))

    def first(
        self, items: Iterable[T], most: int = limits.LINT_SUSPECTS_PER_FILE, message: str = _TOO_MANY
    ) -> Iterator[T]:
        """At most `most` items. If there are more, `message` is added to `limits_reached`."""
        for number, item in enumerate(items):
            if number == most:
                self.limits_reached.add(message)
                return
            yield item

    def text(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="replace")

    def links_until(self, offset: int) -> list["MarkdownLink"]:
        return [link for link in self._outline_until(offset).links if link.offset <= offset]

    def code_block_at(self, offset: int) -> "CodeBlock | None":
        blocks = self._outline_until(offset).code_blocks
        before = bisect_right(blocks, offset, key=lambda block: block.start)
        return blocks[before - 1] if before and offset < blocks[before - 1].end else None

    def _outline_until(self, offset: int) -> "_Outline":
        if offset > limits.LINKED_MARKDOWN_BYTES:
            self.limits_reached.add(_PARSING_STOPPED)
        return self._outline

    @cached_property
    def _outline(self) -> "_Outline":
        """Parsing is slow, so it waits until a rule has found something to look at."""
        return _parse_markdown(self.text(0, limits.LINKED_MARKDOWN_BYTES))


class MainFile(Struct):
    """`text` is None if the file could not be read as text at all."""

    page: ScannedFile
    text: str | None
    findings: list[Finding]


class MarkdownLink(Struct):
    offset: int
    target: str


class CodeBlock(Struct):
    start: int
    end: int
    language: str


class _Outline(Struct):
    links: list[MarkdownLink]
    code_blocks: list[CodeBlock]


def read_other_file(path: str) -> ScannedFile:
    """For any file but the main one, whose encoding matters less. Raises OSError or Unreadable."""
    return ScannedFile(path, decode(read_bytes(path), "replace").encode())


def quoted(text: object) -> str:
    # Redact before cutting: half a secret is no longer recognised.
    return f"`{one_line(redact(str(text)[:2000]), 80)}`"


def read_main_file(path: str) -> MainFile:
    try:
        raw = read_bytes(path)
    except (OSError, Unreadable) as error:
        reason = error.reason if isinstance(error, Unreadable) else (error.strerror or str(error)).lower()
        rule = rules.OVER_LIMIT if isinstance(error, OverLimit) else rules.UNREADABLE_FILE
        return MainFile(ScannedFile(path, b""), None, [rule.at(path, f"The file cannot be read: {reason}.")])
    bad_byte = None
    try:
        source = decode_file(raw)
    except Utf32Text:
        return _not_text(path, "The file is UTF-32, and agents read UTF-8.")
    except Unreadable as error:
        source, bad_byte = decode_file(raw, "replace"), error
    if not source.mark and b"\0" in raw[:2]:
        return _not_text(path, "The file starts with a zero byte, as UTF-16 without a byte-order mark does.")
    text = source.text.replace("\r\n", "\n") if "\r" in source.text else source.text
    if bad_byte:  # It should not hide what else is wrong.
        findings = [rules.ENCODING.at(path, f"The file cannot be decoded: {bad_byte.reason}.", bad_byte.line)]
    elif "\r" in text and "\n" not in text:
        text = text.replace("\r", "\n")
        message = "The lines end in a bare carriage return (CR), so agents see one long line."
        findings = [rules.ENCODING.at(path, message, 1, remedy="Save it with LF or CRLF line ends.")]
    else:
        findings = [_mark_finding(path, source.encoding)] if source.mark else []
    return MainFile(ScannedFile(path, text.encode()), text, findings)


def _not_text(path: str, message: str) -> MainFile:
    return MainFile(ScannedFile(path, b""), None, [rules.ENCODING.at(path, message, 1)])


def _mark_finding(path: str, encoding: str) -> Finding:
    if encoding == "utf-8":
        return rules.BYTE_ORDER_MARK.at(path, "The file starts with a UTF-8 byte-order mark (BOM).", 1)
    return rules.ENCODING.at(path, "The file is UTF-16, and agents read UTF-8.", 1)


def _parse_markdown(text: str) -> _Outline:
    import pyromark

    body = frontmatter.body(text)
    above = len(text[: len(text) - len(body)].encode())
    outline = _Outline([], [])
    events: Any = pyromark.events_with_range(body, merge_text=True, options=pyromark.Options.ENABLE_FOOTNOTES)
    for event, span in events:
        if "Start" not in event or isinstance(tag := event["Start"], str):
            continue
        if link := tag.get("Link") or tag.get("Image"):
            if link["link_type"] not in ("Email", "Autolink"):
                outline.links.append(MarkdownLink(above + span["start"], link["dest_url"]))
        elif block := tag.get("CodeBlock"):
            language = "" if isinstance(block, str) else block["Fenced"].lower().partition(" ")[0]
            outline.code_blocks.append(CodeBlock(above + span["start"], above + span["end"], language))
    return outline
