"""A skill's main file, from bytes to text, with whatever an agent would stumble over on the way."""

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.pages import ScannedFile, page_of
from apex_refinery.common.errors import OverLimit, Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, encoding_of, read_bytes


class MainFile(Struct):
    """`text` is None if the file could not be read as text at all."""

    page: ScannedFile
    text: str | None
    findings: list[Finding]


def read_source(path: str) -> MainFile:
    try:
        raw = read_bytes(path)
    except (OSError, Unreadable) as error:
        reason = error.reason if isinstance(error, Unreadable) else (error.strerror or str(error)).lower()
        rule = rules.OVER_LIMIT if isinstance(error, OverLimit) else rules.UNREADABLE_FILE
        return MainFile(ScannedFile(path, b""), None, [rule.at(path, f"The file cannot be read: {reason}.")])
    mark, encoding = encoding_of(raw)
    if not mark and b"\0" in raw[:2]:
        message = "The file starts with a zero byte, as UTF-16 without a byte-order mark does."
        return MainFile(ScannedFile(path, b""), None, [rules.ENCODING.at(path, message, 1)])
    try:
        text = decode(raw)
    except Unreadable as error:
        return _undecodable(path, raw[len(mark) :], encoding, error)
    if "\r" in text and "\n" not in text:
        return _with_old_line_ends(path, text)
    return MainFile(page_of(path, raw), text, _marked(path, encoding) if mark else [])


def _marked(path: str, encoding: str) -> list[Finding]:
    if encoding == "utf-8":
        return [rules.BYTE_ORDER_MARK.at(path, "The file starts with a UTF-8 byte-order mark (BOM).", 1)]
    return [rules.ENCODING.at(path, f"The file is {encoding[:6].upper()}, and agents read UTF-8.", 1)]


def _undecodable(path: str, raw: bytes, encoding: str, error: Unreadable) -> MainFile:
    """One bad byte should not hide what else is wrong."""
    text = raw.decode(encoding, errors="replace").replace("\r\n", "\n")
    finding = rules.ENCODING.at(path, f"The file cannot be decoded: {error.reason}.", error.line)
    return MainFile(ScannedFile(path, text.encode()), text, [finding])


def _with_old_line_ends(path: str, text: str) -> MainFile:
    text = text.replace("\r", "\n")
    message = "The lines end in a bare carriage return (CR), so agents see one long line."
    finding = rules.ENCODING.at(path, message, 1, remedy="Save it with LF or CRLF line ends.")
    return MainFile(ScannedFile(path, text.encode()), text, [finding])
