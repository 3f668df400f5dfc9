"""What a judge is shown of a trial's inputs and tool calls, without the text that tells variants apart."""

import re
from collections.abc import Iterable, Mapping, Sequence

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
        # Another call's input is the agent's own work, even where it copies a command from the skill.
        asked = (
            _without(as_text(call.input), set(), instructions)
            if call.name == "Skill"
            else as_text(call.input)
        )
        entry = f"Call {number}: {call.name} {shortened(asked, width)}"
        result = _WITHHELD if _loads(call, variant) else _without(call.result or "", own, instructions)
        entries.append(entry if call.result is None else f"{entry}\nResult: {shortened(result, width)}")
    return shortened("\n\n".join(entries), limits.JUDGED_CALLS_CHARACTERS)


def input_files_text(files: Mapping[str, bytes]) -> str:
    """The files share the room, and a short one leaves its share to the longer ones."""
    room, entries = limits.JUDGED_INPUT_CHARACTERS, dict[str, str]()
    for name in sorted(files, key=lambda name: len(files[name])):
        text = text_or_none(files[name])
        shown = shortened(text or "", max(_SHORTEST_PART, room // (len(files) - len(entries))))
        entries[name] = f"[It was given {name}{', which is not text' if text is None else ''}]\n{shown}"
        room -= len(entries[name]) + _SHORTEST_PART
    return shortened("\n\n".join(map(entries.__getitem__, files)), limits.JUDGED_INPUT_CHARACTERS)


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
    """A result that is mostly the skill's files is withheld whole. Another loses the part that quotes it."""
    lines = re.split(r"\n|\\n", result)  # A result can be JSON, whose line breaks are escaped.
    copied = (it for it in lines if it.strip() in own or _LINE_PREFIX.sub("", it[:2000]).strip() in own)
    if sum(map(len, copied)) >= max(_TELLING_LINE, len(result) / 2):
        return _WITHHELD
    for line in sorted(instructions, key=lambda it: (-len(it), it)):
        result = result.replace(line, _WITHHELD) if len(line) >= _TELLING_LINE else result
    # From the first such line to the last, because the short ones between them would tell too.
    before, found, rest = result.partition(_WITHHELD)
    return before + found + rest.rpartition(_WITHHELD)[2]
