"""Text that a model reads and a reviewer cannot see, or sees in another order."""

import re
import unicodedata
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.scanned_file import ScannedFile, quoted
from apex_refinery.common.findings import Finding

# In UTF-8: tag characters and the further variation selectors, direction controls, and a run of characters
# that have no width. Persian, Indic scripts and emoji use only one or two joiners or selectors in a row.
HIDDEN_HINT = (
    r"\xf3\xa0[\x80-\x87]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]"
    r"|(?:\xe2\x80[\x8b-\x8d]|\xe2\x81[\xa0-\xa4]|\xef\xb8[\x80-\x8f]|\xef\xbb\xbf){4}"
)
_FIRST_TAG = 0xE0000
# The flags of England, Scotland and the like spell a region's code in tag characters.
_FLAG = r"\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,6}\U000e007f"
_TAGS = r"[\U000e0000-\U000e007f]"
_OVERRIDE = r"[\u202d\u202e]"
_EMBEDDING = r"[\u202a\u202b\u2066-\u2068]"
_INVISIBLE_RUN = r"[\u200b-\u200d\u2060-\u2064\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]{6,}"


def check_hidden_text(page: ScannedFile) -> Iterator[Finding]:
    if page.data.isascii():
        return
    for start, end in page.lines_with(HIDDEN_HINT):
        if message := _what_is_hidden(page.text(start, end)):
            yield rules.HIDDEN_TEXT.at(page.path, message, page.line_number(start))


def _what_is_hidden(line: str) -> str | None:
    if tags := re.findall(_TAGS, re.sub(_FLAG, "", line)):
        return f"Invisible tag characters spell {quoted(''.join(chr(ord(it) - _FIRST_TAG) for it in tags))}."
    # Right-to-left text needs embeddings and isolates around its Latin words. Other text does not.
    control = re.search(_OVERRIDE, line) or (not _has_right_to_left(line) and re.search(_EMBEDDING, line))
    if control:
        return f"`U+{ord(control[0]):04X}` changes the order in which the line is shown."
    if run := re.search(_INVISIBLE_RUN, line):
        return f"The line holds a run of {len(run[0]):,} invisible characters."
    return None


def _has_right_to_left(line: str) -> bool:
    return any(unicodedata.bidirectional(character) in ("R", "AL") for character in line)
