"""What a judge is shown of a trial's tool calls. Nothing in it may tell one variant from another."""

import re
from collections.abc import Iterable, Sequence

from apex_refinery.common import limits
from apex_refinery.engine.runners.interface import ToolCall, Variant
from apex_refinery.engine.values import as_text, text_or_none

_WITHHELD = "[the skill's own text, withheld]"
# What `cat -n`, `grep -n` and an agent's reading tool put before a line.
_LINE_PREFIX = re.compile(r"^(?:\S+?:)?(?:\s*\d+[\t:→])?")
# A shorter line could be in any output.
_TELLING_LINE = 16
_SHORTEST_PART = 200


def tool_calls_text(calls: Sequence[ToolCall], variant: Variant) -> str:
    """Long inputs and results are shortened before any call is left out."""
    if not calls:
        return "It called no tool."
    own = _lines_of(variant.files.values())
    instructions = _lines_of([variant.files.get(variant.instructions_file or "", b"")])
    width = limits.JUDGED_CALLS_CHARACTERS // (3 * len(calls))
    width = max(_SHORTEST_PART, min(width, limits.JUDGED_CALL_CHARACTERS))
    entries = []
    for number, call in enumerate(calls, 1):
        entry = f"Call {number}: {call.name} {shortened(as_text(call.input), width)}"
        result = _WITHHELD if _loads(call, variant) else _without(call.result or "", own, instructions)
        entries.append(entry if call.result is None else f"{entry}\nResult: {shortened(result, width)}")
    return shortened("\n\n".join(entries), limits.JUDGED_CALLS_CHARACTERS)


def shortened(text: str, width: int) -> str:
    """Keeps both ends, where a command and its outcome are."""
    if len(text) <= width:
        return text
    return f"{text[: width // 2]}\n[{len(text) - width:,} characters left out]\n{text[-width // 2 :]}"


def _loads(call: ToolCall, variant: Variant) -> bool:
    name = (variant.instructions_file or "SKILL.md").rpartition("/")[2].lower()
    return call.name.lower() == "skill" or name in as_text(call.input).lower()


def _lines_of(contents: Iterable[bytes]) -> set[str]:
    return {line.strip() for it in contents for line in (text_or_none(it) or "").splitlines()} - {""}


def _without(result: str, own: set[str], instructions: set[str]) -> str:
    """A result that is mostly the skill's files is withheld whole. Another loses the instructions' lines."""
    lines = [
        (line, {line.strip(), _LINE_PREFIX.sub("", line[:2000]).strip()}) for line in result.splitlines()
    ]
    copied = [line for line, forms in lines if forms & own]
    if sum(map(len, copied)) >= max(_TELLING_LINE, len(result) / 2):
        return _WITHHELD
    telling = (any(len(it) >= _TELLING_LINE for it in forms & instructions) for _, forms in lines)
    kept = "\n".join(_WITHHELD if hide else line for (line, _), hide in zip(lines, telling, strict=True))
    return re.sub(rf"(?:{re.escape(_WITHHELD)}\s*)+", f"{_WITHHELD}\n", kept)
