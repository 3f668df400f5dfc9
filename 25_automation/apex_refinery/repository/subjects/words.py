"""Whether a text still says a line, however it has since been wrapped, indented, numbered or moved."""

import re
from collections.abc import Iterable

# Chinese and Japanese wrap between any two characters. Formatters swap `*` and `_`, so neither counts.
_TOKEN = re.compile(r"[^\W_\u2e80-\ud7ff]+|[^\s*_\ufeff]")
_MARKERS = re.compile(r"(?m)^(?:[ \t]*(?:>|(?:#+|//|[-+*]|\d{1,9}[.)])(?=[ \t])))+")


def _words(text: str) -> str:
    return f" {' '.join(_TOKEN.findall(text))} "


class Wording:
    def __init__(self, texts: Iterable[str]) -> None:
        # Both ways, because wrapping can add a quote's marker to a line, or start one with a dash.
        self._words = "\n".join(_words(it) for text in texts for it in (text, _MARKERS.sub("", text)))

    def says(self, line: str) -> bool:
        """True too for a line with no words, such as a table's rule."""
        bare = _MARKERS.sub("", line)
        return not any(map(str.isalnum, bare)) or _words(bare) in self._words
