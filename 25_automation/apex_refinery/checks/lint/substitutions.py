"""Ordinary text that Claude Code rewrites as it loads a skill: `$1`, and a `!` before a backtick."""

import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.front_matter import FrontMatter
from apex_refinery.checks.lint.scanned_file import CodeBlock, ScannedFile, quoted
from apex_refinery.common.findings import Finding

# A call with ten arguments is rare, so `$25` is left alone.
_DOLLAR_DIGIT = re.compile(rb"\$(?<!\\\$)\d(?!\w)")
_PRICE = (
    r"\$\d(?:(?<=[01])\.\d+\b|/\w+(?![\w/]|\.\w)| ?[-\u2013] ?\$?\d+| (?:per|each|a month|million|billion)\b)"
)
_DECIMAL = r"\$\d\.\d"
_ARGUMENT_KEYS = ("argument-hint", "arguments")
# Programs that give `$1` a meaning of their own.
_OWN_DOLLAR = r"\b(?:awk|sed|perl|local|dirname|basename|WHERE|VALUES)\b|\.replace\(|\w\(\) ?\{"
_SCRIPT = r"(?m)^#!|^\s*(?:function \w+|\w+ ?\(\) ?\{)|\bawk\b"
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console", "text", "markdown", "md")

_BANG = re.compile(rb"!`")
_CODE_SPAN = r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)"


def check_substitutions(page: ScannedFile, header: FrontMatter) -> Iterator[Finding]:
    body_start = len(page.data.decode()[: header.body_start].encode())
    takes_arguments = not header.values.keys().isdisjoint(_ARGUMENT_KEYS) or b"$ARGUMENTS" in page.data
    yield from _placeholders(page, body_start, takes_arguments)
    yield from _bangs(page, body_start)


def _placeholders(page: ScannedFile, body_start: int, takes_arguments: bool) -> Iterator[Finding]:
    """At most one finding for the file. A `$1` that may be meant as an argument gives none."""
    for offset in (it.start() for it in page.matches(_DOLLAR_DIGIT) if it.start() >= body_start):
        line_start, line_end = page.line_span(offset)
        ahead = page.text(offset, min(line_end, offset + 20))
        # Only earlier versions replace these, so they are worth a warning only where arguments are usual.
        if re.match(_DECIMAL, ahead) and not takes_arguments:
            continue
        price = re.match(_PRICE, ahead)
        in_command = re.search(_OWN_DOLLAR, page.text(max(line_start, offset - 200), offset))
        if price or in_command or _is_in_script(page, offset, page.code_block_at(offset)):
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
