"""The structure of a Markdown page. Rules ask for it only to confirm what a quick scan suspects."""

from bisect import bisect_right
from typing import Any

from apex_refinery.checks.lint.scanned_file import ScannedFile
from apex_refinery.common import frontmatter, limits
from apex_refinery.common.structs import Struct


class MarkdownLink(Struct):
    offset: int
    target: str


class CodeBlock(Struct):
    start: int
    end: int
    language: str


class Outline(Struct):
    """Offsets count bytes from the start of the page."""

    links: list[MarkdownLink]
    code_blocks: list[CodeBlock]

    def code_block_at(self, offset: int) -> CodeBlock | None:
        before = bisect_right(self.code_blocks, offset, key=lambda block: block.start)
        return self.code_blocks[before - 1] if before and offset < self.code_blocks[before - 1].end else None


def outline_of(page: ScannedFile, until: int) -> Outline:
    """The links and code blocks that start no later than the offset `until`."""
    import pyromark

    if until > limits.LINKED_MARKDOWN_BYTES:
        page.limits_reached.add(
            f"Links and code blocks are read only up to the limit of {limits.LINKED_MARKDOWN_BYTES:,} bytes."
        )
    # One `?` for each bad byte keeps the offsets true.
    data = page.data[: limits.LINKED_MARKDOWN_BYTES]
    text = data.decode(errors="surrogateescape").encode(errors="replace").decode()
    body = frontmatter.body(text)
    above = len(text[: len(text) - len(body)].encode())
    outline = Outline([], [])
    events: Any = pyromark.events_with_range(body, merge_text=True, options=pyromark.Options.ENABLE_FOOTNOTES)
    for event, span in events:
        if "Start" not in event or isinstance(tag := event["Start"], str):
            continue
        if above + span["start"] > until:
            break
        if link := tag.get("Link") or tag.get("Image"):
            if link["link_type"] not in ("Email", "Autolink"):
                outline.links.append(MarkdownLink(above + span["start"], link["dest_url"]))
        elif block := tag.get("CodeBlock"):
            language = "" if isinstance(block, str) else block["Fenced"].lower().partition(" ")[0]
            outline.code_blocks.append(CodeBlock(above + span["start"], above + span["end"], language))
    return outline
