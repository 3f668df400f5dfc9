"""Putting untrusted text into Markdown, so that it can never become a heading, link or tag."""

import re

from apex_refinery.common.text import one_line, visible

# An underscore inside a word is not emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|#(?=#*\Z)")
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9 ,.:;'\"?!()/%+=-]*(?<! )").fullmatch
_OPENS_A_BLOCK = re.compile(r"\d{1,9}(?=[.)])|(?=[#+=-])")


def inline(text: str) -> str:
    if _PLAIN(text) and "  " not in text:
        return text
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text))
    opening = _OPENS_A_BLOCK.match(escaped)
    return f"{opening[0]}\\{escaped[opening.end() :]}" if opening else escaped


def code(text: str) -> str:
    line = one_line(text)
    ticks = _ticks_around(line, at_least=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def quote(text: str) -> str:
    """One line stays prose. More lines, often a log, keep their shape in a fence."""
    lines = _fenced(text, "text") if "\n" in text else [inline(text)]
    return "\n".join(f"> {line}".rstrip() for line in lines)


def block(text: str) -> str:
    """In a fence that the text cannot close."""
    return "\n".join(_fenced(text, "text"))


def diff(text: str) -> str:
    # git's whitespace check objects to a space before a tab, which a context line would be.
    return "\n".join(line.expandtabs(4) if line[:1] == " " else line for line in _fenced(text, "diff"))


def _fenced(text: str, language: str) -> list[str]:
    ticks = _ticks_around(text, at_least=3)
    return [ticks + language, *(line.rstrip() for line in visible(text).rstrip().split("\n")), ticks]


def _ticks_around(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
