"""Carrying a repository's edits of a shipped file over to its newer version."""

import re
import tempfile
from pathlib import Path

from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.schemas import Schema
from apex_refinery.repository import templates
from apex_refinery.repository.catalog import parse_catalog
from apex_refinery.repository.git import GitFailed, run_git

_MARKER_SIZE = 31
_BOTH_ADDED = re.compile(r"(?m)^<{31} .*\n((?:(?![|]{31} ).*\n)*)[|]{31} .*\n={31}\n((?:.*\n)*?)>{31} .*\n")


def merged(place: str, original: str, edited: str, shipped: str) -> str | None:
    """None where the edits overlap, or the lines merge into something unusable."""
    with tempfile.TemporaryDirectory() as scratch:
        texts = {"edited": edited, "original": original, "shipped": shipped}
        for name, text in texts.items():
            Path(scratch, name).write_bytes(text.encode())
        try:
            run_git(Path(scratch), "merge-file", "--diff3", f"--marker-size={_MARKER_SIZE}", *texts)
            is_clean = True
        except GitFailed:
            is_clean = False
        text = Path(scratch, "edited").read_bytes().decode()
    if place == layout.CATALOG and not is_clean:
        # A kind of the user's own and a newly shipped one are both added at the end.
        text, joined = _BOTH_ADDED.subn(r"\2\1", text)
        is_clean = bool(joined) and "<" * _MARKER_SIZE not in text
    return text if is_clean and _is_usable(place, text) else None


def _is_usable(place: str, text: str) -> bool:
    try:
        if place == layout.CATALOG:
            parse_catalog(text, "")
        elif place.endswith(".json"):
            Schema.parse(text)
        elif place.endswith(".j2"):
            templates.compile_template(place, text)
        elif place.endswith((".yaml", ".yml")):
            yaml_io.load(text)
    except (ApexError, Unreadable):
        return False
    return True
