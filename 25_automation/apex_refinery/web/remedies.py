"""Operations word their remedies for the command line. The page has fields where that has flags."""

import re

_REWORDINGS = {
    r"approve it all the same with --override REASON": "say below why you override it",
    r"Pass --key PATH, or set": "Set",
    r": --reason TEXT\b": "",
}
_COMMAND = re.compile(r"`[^`]*`")


def for_the_page(remedy: str) -> str:
    """A whole command stays, since it can be run. A sentence about a flag of no command goes."""
    parts = re.split(r"(`[^`]*`)", remedy)
    for pattern, wording in _REWORDINGS.items():
        parts[::2] = [re.sub(pattern, wording, it) for it in parts[::2]]
    sentences = re.findall(r"(?s)(?:`[^`]*`|.)+?(?:\.\s+|$)", "".join(parts))
    return "".join(it for it in sentences if not re.search(r"(?<!\S)--[a-z]", _COMMAND.sub("", it))).strip()
