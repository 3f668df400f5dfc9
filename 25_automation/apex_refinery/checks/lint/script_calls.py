"""Scripts that SKILL.md tells the agent to run directly, although they are not executable."""

import os
import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import FolderContents
from apex_refinery.checks.lint.links import BASE_DIR
from apex_refinery.checks.lint.scanned_file import ScannedFile, quoted
from apex_refinery.common.findings import Finding

_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", "")
_FOLDER = rf"[\"']?(?:\./|{BASE_DIR})?\Z"
_AFTER_RUN = rf"(?i:\b(?:run|execute|call|invoke)s?:? )`[\"']?(?:\./|{BASE_DIR})\Z"
_STARTS_A_COMMAND = rf"(?:^\s*(?:\$ )?|&& |\$\(){_FOLDER}"


def check_script_calls(page: ScannedFile, listing: FolderContents) -> Iterator[Finding]:
    if os.name == "nt" or b"chmod" in page.data:  # Windows has no such permission.
        return
    for name in listing.files:
        if os.path.splitext(name)[1] in _SCRIPTS and os.fsencode(name) in page.data:
            status = os.stat(listing.prefix + name)
            if status.st_size and not status.st_mode & 0o111 and (call := _direct_call(page, name)):
                message = f"{quoted(name)} is run directly, and is not executable."
                yield rules.NOT_EXECUTABLE.at(page.path, message, page.line_number(call))


def _offsets_of(name: bytes, data: bytes) -> Iterator[int]:
    offset = -1
    while (offset := data.find(name, offset + 1)) >= 0:
        if data[offset + len(name) : offset + len(name) + 1] in b" \n`\"'":
            yield offset


def _direct_call(page: ScannedFile, name: str) -> int | None:
    for offset in page.first(_offsets_of(os.fsencode(name), page.data)):
        start, end = page.line_span(offset)
        before, after = page.text(max(start, offset - 200), offset), page.text(offset, end)[len(name) :]
        has_arguments = re.search(f"`{_FOLDER}", before) and re.match(r" [^`]+`", after)
        if has_arguments or re.search(_AFTER_RUN, before):
            return offset
        # In a code block, a path before a comment or a dash is more often a row in a list of files.
        is_command = re.search(_STARTS_A_COMMAND, before) and ("/" in before or re.match(r" --?\w", after))
        if is_command and page.code_block_at(offset):
            return offset
    return None
