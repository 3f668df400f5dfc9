"""Text from skills, users and models as its reader would see it, with whatever is hidden in it marked."""

from collections.abc import Iterator, Sequence

import regex
from markupsafe import Markup, escape

_RIGHT_TO_LEFT = regex.compile(r"(?V1)[\p{L}&&[\p{Bidi_Class=R}\p{Bidi_Class=AL}]]")
# Control characters, and those that a browser draws as nothing.
_UNSEEN = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    r"\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e0fff]"
)
_JOINING_SCRIPTS = "Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Mymr Khmr Tibt"
_JOINS = "[" + "".join(rf"\p{{Script={it}}}" for it in _JOINING_SCRIPTS.split()) + "]"
_HAS_NO_SPACES = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_EMOJI = r"\p{Extended_Pictographic}"
_FLAG_TAGS = ("".join(chr(0xE0000 + ord(it)) for it in f"gb{code}\x7f") for code in ("eng", "sct", "wls"))
# Where such a character is a part of the spelling: in a word, an emoji or a flag. A run of them never is.
_SPELLING = (
    rf"(?<={_JOINS}[\u064b-\u0670]*)[\u200c\u200d](?![\u200b-\u200d])",
    rf"(?<={_HAS_NO_SPACES})\u200b(?={_HAS_NO_SPACES})",
    r"(?<=\p{Mongolian})\u180e(?=\p{Mongolian})",
    rf"(?<={_EMOJI}\ufe0f?\p{{Emoji_Modifier}}?)\u200d(?={_EMOJI})",
    rf"(?<={_EMOJI})[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)",
    r"(?<=\p{Han})[\ufe00-\ufe0f\U000e0100-\U000e01ef]",
    rf"(?<=\U0001f3f4)(?:{'|'.join(_FLAG_TAGS)})",
)
# What right-to-left text needs around its Latin words: a mark, or one pair with no other inside it.
_PLAIN = r"[^\u202a-\u202e\u2066-\u2069]{0,200}"
_DIRECTION = (
    r"(?<![\u061c\u200e\u200f])[\u061c\u200e\u200f]",
    rf"[\u2066-\u2068](?={_PLAIN}\u2069)|(?<=[\u2066-\u2068]{_PLAIN})\u2069",
    rf"[\u202a\u202b](?={_PLAIN}\u202c)|(?<=[\u202a\u202b]{_PLAIN})\u202c",
)
_ANY_UNSEEN = regex.compile(_UNSEEN)
_HIDDEN, _HIDDEN_IN_RIGHT_TO_LEFT = (
    regex.compile(rf"(?={_UNSEEN})(?:{'|'.join(needed)}|({_UNSEEN}))")
    for needed in (_SPELLING, _SPELLING + _DIRECTION)
)
_CODE = regex.compile(r"\s*(?:[{<]|\"[^\"]*\"\s*:)")
# A line that starts with a Latin word still reads from the right if this share of its words do.
_LEAST_SHARE = 0.4

Pieces = Sequence[tuple[str, bool]]


def spelled_out(text: str) -> str:
    if not _ANY_UNSEEN.search(text):
        return text
    lines = (_runs(line) for line in text.split("\n"))
    return "\n".join("".join(_spelling(run) if hidden else run for run, hidden in it) for it in lines)


def marked(text: str) -> Markup:
    """As HTML, where each line has its own direction, and a hidden character differs from its spelling."""
    if not (_ANY_UNSEEN.search(text) or _RIGHT_TO_LEFT.search(text)):
        return escape(text)
    lines, is_fenced = [], False
    for line in regex.findall(r"[^\n]*\n|[^\n]+", text):
        is_fenced ^= line.lstrip().startswith("```")
        html = marked_pieces([(line, False)])
        is_turned = not is_fenced and direction(line) == "rtl"
        lines.append(Markup('<bdi class="rtl" dir="rtl">{}</bdi>').format(html) if is_turned else html)
    return Markup().join(lines)


def marked_pieces(pieces: Pieces) -> Markup:
    """One line, with some pieces highlighted. What is hidden depends on the whole line."""
    spans, html, start = list(_hidden_spans("".join(text for text, _ in pieces))), [], 0
    for text, is_highlighted in pieces:
        end = start + len(text)
        own = [(max(i, start) - start, min(j, end) - start) for i, j in spans if i < end and j > start]
        inner = Markup().join(_unseen(run) if hidden else run for run, hidden in _cut(text, own))
        html.append(Markup("<mark>{}</mark>").format(inner) if is_highlighted else inner)
        start = end
    return Markup().join(html)


def direction(line: str) -> str:
    """A browser goes by the first letter alone, which misreads `fix: ` before a sentence in Hebrew."""
    if not _RIGHT_TO_LEFT.search(line) or _CODE.match(line):
        return "ltr"
    turned = [bool(_RIGHT_TO_LEFT.match(word)) for word in regex.findall(r"\p{L}\w*", line)] or [False]
    return "rtl" if turned[0] or sum(turned) > _LEAST_SHARE * len(turned) else "ltr"


def shortened(text: str, width: int) -> str:
    """Like `one_line`, but it leaves hidden characters for `marked` to judge."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def as_typed(text: str | None) -> Markup:
    """For a textarea, whose content is sent back. The browser drops the first line break."""
    return Markup("\n") + (text or "")


def _hidden_spans(line: str) -> Iterator[tuple[int, int]]:
    pattern = _HIDDEN_IN_RIGHT_TO_LEFT if _RIGHT_TO_LEFT.search(line) else _HIDDEN
    start = end = 0
    for found in pattern.finditer(line):
        if found[1]:
            if found.start() > end:
                yield from [(start, end)] if end else ()
                start = found.start()
            end = found.end()
    yield from [(start, end)] if end else ()


def _runs(line: str) -> Iterator[tuple[str, bool]]:
    return _cut(line, list(_hidden_spans(line)))


def _cut(text: str, hidden: Sequence[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    at = 0
    for start, end in hidden:
        yield from ((text[at:start], False), (text[start:end], True))
        at = end
    yield text[at:], False


def _unseen(run: str) -> Markup:
    return Markup('<span class="unseen">{}</span>').format(_spelling(run))


def _spelling(run: str) -> str:
    return run.encode("unicode_escape").decode()
