"""Locked sections: a Markdown heading, and all below it up to the next of its rank."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex_refinery.common import frontmatter
from apex_refinery.repository.subjects.edits import as_text


def changed_sections(
    locked: Sequence[str], before: Mapping[str, bytes], after: Mapping[str, bytes]
) -> list[str]:
    """The locked headings whose text differs in any Markdown file, or that came or went."""
    names = before.keys() | after.keys() if locked else set()
    pages = [name for name in names if name.lower().endswith(".md") and before.get(name) != after.get(name)]
    pairs = [(list(_sections(before.get(name))), list(_sections(after.get(name)))) for name in pages]
    return [it for it in locked if any(_under(it, old) != _under(it, new) for old, new in pairs)]


def _under(heading: str, sections: list[tuple[str, bytes]]) -> list[bytes]:
    return [text for title, text in sections if title == _plain(heading)]


def _plain(heading: str) -> str:
    return " ".join(re.sub(r"[#*_`]", " ", heading.partition("\n")[0]).split()).casefold()


def _sections(data: bytes | None) -> Iterator[tuple[str, bytes]]:
    import pyromark

    body = frontmatter.body(as_text(data or b"")[0] or "").replace("\r\n", "\n").encode(errors="replace")
    events: Any = pyromark.events_with_range(body.decode())
    starts = (
        (event["Start"], span) for event, span in events if isinstance(event, dict) and "Start" in event
    )
    headings = [
        (tag["Heading"]["level"], span) for tag, span in starts if isinstance(tag, dict) and "Heading" in tag
    ]
    for index, (level, span) in enumerate(headings):
        end = next((it["start"] for rank, it in headings[index + 1 :] if rank <= level), len(body))
        yield _plain(body[span["start"] : span["end"]].decode()), body[span["start"] : end].rstrip()
