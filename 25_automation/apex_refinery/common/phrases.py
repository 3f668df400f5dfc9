"""Finding phrases in a clause. Regular expressions this long would take longer to compile than a hook may.

Phrases are separated by commas. In one, `a|b` is either word, `a?` may be absent, `*` is any word, `stem-` is
any word with that start, `~ing` any with that ending, and `^` and `$` are the clause's ends. Case, accents
and apostrophes are ignored.
"""

_DROPPED = dict.fromkeys([*range(0x300, 0x370), ord("'"), 0x2019])


def folded(text: str) -> str:
    if text.isascii():
        return text.lower().replace("'", "")
    from unicodedata import normalize

    return normalize("NFC", normalize("NFD", text.casefold()).translate(_DROPPED))


# The words that fit or None for any, the stems and endings that fit, and whether it may be absent.
_Part = tuple[frozenset[str] | None, tuple[str, ...], tuple[str, ...], bool]


class Phrases:
    """A phrase is parsed when its first word is first met."""

    def __init__(self, *tables: str) -> None:
        self._by_first_word: dict[str, list[list[str]]] = {}
        self._parsed: dict[str, list[list[_Part]]] = {}
        stems = []
        for parts in filter(None, map(str.split, folded(",".join(tables)).split(","))):
            for word in parts[0].split("|"):
                self._by_first_word.setdefault("-" if word.endswith("-") else word, []).append(parts)
                stems += [word[:-1]] if word.endswith("-") else []
        self._stems = tuple(stems)

    def occur_in(self, words: list[str]) -> bool:
        """`words` are folded."""
        clause = ["^", *words, "$"]
        for at, word in enumerate(clause):
            for key in (word, "-") if word.startswith(self._stems) else (word,):
                if key in self._by_first_word and any(_matches(it, clause, at) for it in self._of(key)):
                    return True
        return False

    def _of(self, key: str) -> list[list[_Part]]:
        if key not in self._parsed:
            self._parsed[key] = [list(map(_part, parts)) for parts in self._by_first_word[key]]
        return self._parsed[key]


def _part(written: str) -> _Part:
    choices = written.removesuffix("?").split("|")
    stems = tuple(it[:-1] for it in choices if it.endswith("-")) if "-" in written else ()
    endings = tuple(it[1:] for it in choices if it.startswith("~")) if "~" in written else ()
    return None if choices == ["*"] else frozenset(choices), stems, endings, written.endswith("?")


def _matches(parts: list[_Part], clause: list[str], at: int, first: int = 0) -> bool:
    for index in range(first, len(parts)):
        words, stems, endings, is_optional = parts[index]
        word = clause[at] if at < len(clause) else ""
        if words is None:
            fits = word not in ("$", "")
        else:
            fits = word in words or word.startswith(stems) or word.endswith(endings)
        if is_optional:
            if fits and _matches(parts, clause, at + 1, index + 1):
                return True
        elif fits:
            at += 1
        else:
            return False
    return True
