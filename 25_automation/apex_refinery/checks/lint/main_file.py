"""A skill's main file, from bytes to text, with whatever an agent would stumble over on the way."""

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.pages import ScannedFile, page_of
from apex_refinery.common.errors import OverLimit, Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import Utf32Text, decode_file, read_bytes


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
        finding = rules.ENCODING.at(path, f"The file cannot be decoded: {bad_byte.reason}.", bad_byte.line)
        return MainFile(ScannedFile(path, text.encode()), text, [finding])
    if "\r" in text and "\n" not in text:
        return _with_old_line_ends(path, text)
    return MainFile(page_of(path, raw), text, [_mark_finding(path, source.encoding)] if source.mark else [])


def _not_text(path: str, message: str) -> MainFile:
    return MainFile(ScannedFile(path, b""), None, [rules.ENCODING.at(path, message, 1)])


def _mark_finding(path: str, encoding: str) -> Finding:
    if encoding == "utf-8":
        return rules.BYTE_ORDER_MARK.at(path, "The file starts with a UTF-8 byte-order mark (BOM).", 1)
    return rules.ENCODING.at(path, "The file is UTF-16, and agents read UTF-8.", 1)


def _with_old_line_ends(path: str, text: str) -> MainFile:
    text = text.replace("\r", "\n")
    message = "The lines end in a bare carriage return (CR), so agents see one long line."
    finding = rules.ENCODING.at(path, message, 1, remedy="Save it with LF or CRLF line ends.")
    return MainFile(ScannedFile(path, text.encode()), text, [finding])
