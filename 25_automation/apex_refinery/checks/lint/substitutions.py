"""Ordinary text that Claude Code rewrites as it loads a skill: `$1`, and a `!` before a backtick."""

import re
from collections.abc import Iterator
from functools import cache

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.front_matter import FrontMatter
from apex_refinery.checks.lint.scanned_file import CodeBlock, ScannedFile, outline_of, quoted
from apex_refinery.common.findings import Finding

# A call with ten arguments is rare, so `$25` is left alone.
_DOLLAR_DIGIT = re.compile(rb"\$(?<!\\\$)\d(?!\w)")
_PRICE = (
    r"\$\d(?:(?<=[01])\.\d+\b|/\w+(?![\w/]|\.\w)| ?[-\u2013] ?\$?\d+| (?:per|each|a month|million|billion)\b)"
)
# Programs to which `$1` means something of their own.
_OWN_DOLLAR = r"\b(?:awk|sed|perl|local|dirname|basename|WHERE|VALUES)\b|\.replace\(|\w\(\) ?\{"
_SCRIPT = r"(?m)^#!|^\s*(?:function \w+|\w+ ?\(\) ?\{)|\bawk\b"
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console", "text", "markdown", "md")

_BANG = re.compile(rb"!`")
_CODE_SPAN = r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)"


def check_substitutions(page: ScannedFile, header: FrontMatter) -> Iterator[Finding]:
    yield from _placeholders(page, header.body_start)
    yield from _bangs(page, header.body_start)


def _placeholders(page: ScannedFile, body_start: int) -> Iterator[Finding]:
    """One finding for the file. A `$1` that may be meant as an argument gives none."""
    offsets = [it.start() for it in page.matches(_DOLLAR_DIGIT) if it.start() >= body_start]
    outline = cache(lambda: outline_of(page, offsets[-1]))
    for offset in offsets:
        line_start, line_end = page.line_span(offset)
        price = re.match(_PRICE, page.text(offset, min(line_end, offset + 20)))
        in_command = re.search(_OWN_DOLLAR, page.text(max(line_start, offset - 200), offset))
        if price or in_command or _is_in_script(page, offset, outline().code_block_at(offset)):
            shown = price[0] if price else page.text(offset, offset + 2)
            message = f"Claude Code may put one of the call's arguments into {quoted(shown)}."
            yield rules.ARGUMENT_PLACEHOLDER.at(page.path, message, page.line_number(offset))
            return


def _is_in_script(page: ScannedFile, offset: int, block: CodeBlock | None) -> bool:
    if block is None:
        return False
    above = page.text(max(block.start, offset - 4000), offset)
    return block.language not in _SHELLS or bool(re.search(_SCRIPT, above))


def _bangs(page: ScannedFile, body_start: int) -> Iterator[Finding]:
    for start, end in sorted({page.line_span(it.start()) for it in page.matches(_BANG)}):
        line = page.text(start, min(end, start + 2000)) if start >= body_start else ""
        for span in re.finditer(_CODE_SPAN, line):
            # After a letter, as in Rust's `vec!`, a `!` starts no command.
            ends_in_bang = re.search(r"(?<![\w$])!\Z", span[2]) and b"`" in page.data[start + span.end() :]
            if ends_in_bang or re.search(r"\s!`[^`]+`", span[2]):
                message = f"Claude Code may run what follows the `!` in {quoted(span[2])} as a command."
                yield rules.BANG_BEFORE_BACKTICK.at(page.path, message, page.line_number(start))
                break
