"""Extracting the user's own words from a turn, without injected, pasted or quoted text."""

import re

from apex_refinery.common import limits

# Agents write these as if the user had. Their own tags, unlike HTML's, hold a hyphen or an underscore.
_OPENING_TAG = r"<([a-z]{1,30}[_-][a-z_-]{1,40}|skill|instructions)[ >]"
_INJECTED = (
    *("Stop hook feedback", "SubagentStop hook feedback", "This session is being continued", "Caveat: The"),
    *("[Request interrupted", "ORCHESTRATOR ACTION REQUIRED", "# AGENTS.md instructions"),
    "Base directory for this skill",
)
_QUOTED = (
    r"(?s)```.*?(?:```|\Z)|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|«[^»\n]*»|「[^」\n]*」|(?<!\w)'[^'\n]*'(?!\w)"
)
_LOG_STARTS = (
    *(">", "$ ", "traceback (", "npm ", "fatal:", "hint:", "error:", "error[", "warning:", "failed ", "e  "),
    *("file …", "-->", "|", "[", "  ", "\t", "===", "---", "+", "@@", "remote:", "usage:", "panic:"),
)
_LOG_LEVELS = ("ERROR", "WARN", "INFO", "DEBUG", "FAIL", "FATAL")
_LOG_MARKS = r"^.{0,30}\d\d:\d\d:\d\d|^\S*(?:Error|Exception|:\d+):"


def typed(turn: str) -> str:
    """The turn without the text that the agent injected. Empty if the agent wrote all of it."""
    kept, done = [], 0
    for tag in re.finditer(_OPENING_TAG, turn) if "<" in turn else ():
        if tag.start() >= done and turn[tag.start() - 1 : tag.start()] in ("", "\n", ">"):
            end = turn.find(f"</{tag[1]}>", tag.end())
            kept.append(turn[done : tag.start()])
            done = len(turn) if end < 0 else end + len(tag[1]) + 3
    text = "".join([*kept, turn[done:]]).strip()
    return "" if text.startswith(_INJECTED) else text


def prose_of(turn: str) -> str:
    text = typed(turn)
    if len(text) > limits.TURN_CHARACTERS:  # A remark comes before what is pasted, or after it.
        text = text[: limits.TURN_CHARACTERS // 2] + "\n| " + text[-limits.TURN_CHARACTERS // 2 :]
    if any(mark in text for mark in '`"“«「') or " '" in text:
        text = re.sub(_QUOTED, "…", text)
    return "\n".join(line for line in text.split("\n") if not _is_pasted(line))


def without_pastes(text: str) -> str:
    unfenced = "\n".join(text.split("```")[::2])
    return "\n".join(line for line in unfenced.split("\n") if not _is_pasted(line)).strip()


def _is_pasted(line: str) -> bool:
    if line.lower().startswith(_LOG_STARTS) or line.startswith(_LOG_LEVELS):
        return True
    return ":" in line and bool(re.search(_LOG_MARKS, line))
