"""Whether a tool's error is a skill's doing, and the line that states it."""

import re
from collections.abc import Sequence

from apex_refinery.capture.captures import ending
from apex_refinery.capture.logs.diagnosis import diagnose
from apex_refinery.capture.logs.signs import FailureType
from apex_refinery.capture.transcripts.events import Loaded

_READ_CHARACTERS = 20_000
_WRAPPING = r"\AExit code -?\d+\b|Command exited with code -?\d+\s*\Z|</?tool_use_error>|\x1b\[[\d;]*m"
_SHELL = r"^(?:\S*/)?(?:ba|z|da)?sh: ?(?:(?:line )?\d+: )?"
# The agent was told to run something that does not exist, or to run it wrongly.
_MISUSE = (
    r"(?i)command not found|: not found$|is not recognized as|missing script|no rule to make target"
    r"|(?:unknown|unrecognized|invalid|unexpected|no such) (?:option|flag|argument|command|choice)"
)
_CRASH = r"(?m)^Traceback \(most|^\s+at .*:\d+(?::\d+)?\)?$|^panic: |panicked at|^Segmentation fault"
# The network's fault, or a slip in handling the agent's own tools.
_INCIDENTAL = (
    r"(?i)connection (?:refused|reset)|ECONN|could not resolve host|no space left|rate limit|timed out"
    r"|has not been read yet|modified since read|string to replace|could not find the exact text"
    r"|sibling tool call|cancelled: parallel|requires approval|PreToolUse:"
)
_STATING = r"(?i)error|fatal|not found|no such|denied|invalid|cannot|can't|failed|missing"


def output_of(error: str) -> str:
    """Redacted, and without what the agent wraps around it."""
    return ending(re.sub(_WRAPPING, "", error), _READ_CHARACTERS)


def culprit(skills: Sequence[Loaded], action: str, output: str) -> Loaded | None:
    """A skill whose own files are involved. Else the last one loaded, unless the application is at fault."""
    if not skills or not output or re.search(_INCIDENTAL, output):
        return None
    text = f"{action}\n{output}".replace("\\", "/")
    for skill in skills:
        folders = (f"skills/{skill.skill.rpartition(':')[2]}", skill.folder.replace("\\", "/"))
        if any(f"{folder}/" in text for folder in folders if "/" in folder):
            return skill
    return None if _is_of_application(output) else skills[-1]


def headline(output: str) -> str:
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    # A traceback ends on its cause, and other tools begin with theirs.
    ordered = lines[::-1] if "Traceback (most" in output else lines
    stating = (line for pattern in (_MISUSE, _STATING) for line in ordered if re.search(pattern, line))
    return re.sub(_SHELL, "", next(stating, lines[-1]))


def _is_of_application(output: str) -> bool:
    found = diagnose(output)
    if found and found.type != FailureType.AGENT_ERROR:
        return True
    return bool(re.search(_CRASH, output))
