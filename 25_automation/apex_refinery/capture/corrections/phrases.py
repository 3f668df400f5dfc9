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
        self._phrases = [phrase.split() for phrase in folded(",".join(tables)).split(",") if phrase.strip()]

    def occur_in(self, words: list[str]) -> bool:
        """`words` are folded."""
        clause = ["^", *words, "$"]
        return any(_matches(it, clause, at) for it in self._phrases for at in _starts(it[0], clause))


def _starts(part: str, clause: list[str]) -> list[int]:
    if "-" in part:
        return [at for at, word in enumerate(clause) if _fits(part, word)]
    choices = part.split("|")
    return [at for at, word in enumerate(clause) if word in choices]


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
