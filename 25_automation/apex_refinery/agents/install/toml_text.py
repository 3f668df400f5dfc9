"""Adding a table to TOML text, and taking it out.

tomlkit would drop the comments that follow a removed table, though they describe the next one.
"""

import json
import re
import tomllib
from typing import Any

from apex_refinery.common.validation import Keys

EMPTY = ""
load = tomllib.loads
_COMMENT = re.compile(r"#[^\"'\r\n]*$|^\s*#.*")


def insert(text: str, keys: Keys, value: Any) -> str:
    """`value` is a table of plain values, which may be nested in tables of one key."""
    for key, inner in value.items():
        if isinstance(inner, dict):
            return insert(text, (*keys, key), inner)
    lines = [f"[{'.'.join(map(str, keys))}]", *(f"{key} = {json.dumps(it)}" for key, it in value.items())]
    # One line end goes before the table. The file keeps its final line end, or its lack of one.
    before, after = [""] if text else [], [""] if text.endswith("\n") or not text else []
    return text + ("\r\n" if "\r\n" in text else "\n").join([*before, *lines, *after])


def delete(text: str, keys: Keys) -> str:
    name = r"\s*\.\s*".join(f"[\"']?{re.escape(str(key))}[\"']?" for key in keys)
    table = re.search(rf"(?:\A|\r?\n)[ \t]*\[\s*{name}\s*\].*?(?=\r?\n[ \t]*\[|\Z)", text, re.DOTALL)
    if table is None:
        raise ValueError(f"it has no line [{'.'.join(map(str, keys))}]")
    before, after = text[: table.start()], text[table.end() :]
    comments = [found[0] for line in table[0].splitlines() if (found := _COMMENT.search(line))]
    if not comments:
        return before + after
    newline = "\r\n" if "\r\n" in text else "\n"
    return newline.join([before, *comments] if before else comments) + (after or newline)
