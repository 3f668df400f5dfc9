"""Finding phrases in a clause. Regular expressions this long would take longer to compile than a hook may.

Phrases are parted by commas. In one, `a|b` is either word, `a?` may be absent, `*` is any word, `stem-` is
any word that starts so, and `^` and `$` are the clause's ends. Case, accents and apostrophes do not count.
"""

_DROPPED = dict.fromkeys([*range(0x300, 0x370), ord("'"), 0x2019])


def folded(text: str) -> str:
    if text.isascii():
        return text.lower().replace("'", "")
    from unicodedata import normalize

    return normalize("NFC", normalize("NFD", text.casefold()).translate(_DROPPED))


class Phrases:
    def __init__(self, *tables: str) -> None:
        self._by_first_word: dict[str, list[list[str]]] = {}
        for parts in filter(None, map(str.split, folded(",".join(tables)).split(","))):
            # Those that begin with a stem are tried everywhere.
            for word in ["-"] if "-" in parts[0] else parts[0].split("|"):
                self._by_first_word.setdefault(word, []).append(parts)

    def occur_in(self, words: list[str]) -> bool:
        """`words` are folded."""
        clause, known = ["^", *words, "$"], self._by_first_word
        tried = (
            (it, at) for at, word in enumerate(clause) for key in (word, "-") for it in known.get(key, ())
        )
        return any(_matches(parts, clause, at) for parts, at in tried)


def _matches(parts: list[str], clause: list[str], at: int) -> bool:
    if not parts:
        return True
    if at < len(clause) and _fits(parts[0], clause[at]) and _matches(parts[1:], clause, at + 1):
        return True
    return parts[0].endswith("?") and _matches(parts[1:], clause, at)


def _fits(part: str, word: str) -> bool:
    choices = part.removesuffix("?").split("|")
    if word in choices or (choices == ["*"] and word != "$"):
        return True
    return "-" in part and any(it.endswith("-") and word.startswith(it[:-1]) for it in choices)
