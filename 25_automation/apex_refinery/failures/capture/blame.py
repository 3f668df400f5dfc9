"""Deciding which skill, if any, caused a tool's error, and finding the line that states the error."""

import re
from collections.abc import Sequence

from apex_refinery.agents.events import SkillLoaded
from apex_refinery.failures.capture.captures import ending
from apex_refinery.failures.logs.diagnosis import diagnose
from apex_refinery.failures.logs.signs import FailureType

_READ_CHARACTERS, _COMMAND_CHARACTERS = 20_000, 1000
_WRAPPING = r"\AExit code -?\d+\b|Command exited with code -?\d+\s*\Z|</?tool_use_error>|\x1b\[[\d;]*m"
_SHELL = r"^(?:\S*/)?(?:ba|z|da)?sh: ?(?:(?:line )?\d+: )?"
# The agent was told to run something that does not exist, or to run it wrongly.
_MISUSE = (
    r"(?i)command not found|: not found$|is not recognized as|missing script|no rule to make target"
    r"|(?:unknown|unrecognized|invalid|unexpected|no such) (?:option|flag|argument|command|choice)"
    r"|can't open file|^(?:\S*/)?(?:ba|z|da)?sh: .*(?:no such file|permission denied)"
)
# Commands that run, build or test the project, or call it. What they report is about its code.
_APPLICATION = (
    r"(?m)(?:^|[;&|(] *)(?:\w+=\S* +|(?:sudo|env|time|timeout \S+) +)*"
    r"(?:\./|(?:\S*/)?(?:python[\d.]*|pytest|tox|nox|uv run|poetry|node|npm|npx|pnpm|yarn|bun|deno|jest"
    r"|vitest|tsc|go|cargo|make|just|cmake|ctest|gcc|clang|java|javac|mvn|gradle|dotnet|ruby|bundle|rake"
    r"|rails|rspec|php|phpunit|composer|mix|swift|flutter|dart|psql|mysql|sqlite3"
    r"|(?:docker|podman)[ -](?:compose|run|exec|logs))(?!\S))"
    r"|\b(?:localhost|127\.0\.0\.1)\b"
)
_CRASH = r"(?m)^Traceback \(most|^\s+at .*:\d+(?::\d+)?\)?$|^panic: |panicked at|^Segmentation fault"
# The network's fault, or a slip in handling the agent's own tools.
_INCIDENTAL = (
    r"(?i)connection (?:refused|reset)|ECONN|could not resolve host|no space left|rate limit|timed out"
    r"|has not been read yet|modified since read|string to replace|could not find the exact text"
    r"|sibling tool call|cancelled: parallel|requires approval|PreToolUse:"
    r"|exceeds maximum allowed|EISDIR|InputValidationError|CONFLICT \("
)
_ERROR_WORDS = (
    r"(?i)error|fatal|not found|no such|denied|invalid|cannot|can't|failed|missing"
    r"|not exist|could not|unable to|unknown|usage:|rejected|required"
)


def output_of(error: str) -> str:
    """Redacted, and without what the agent wraps around it."""
    return ending(re.sub(_WRAPPING, "", error), _READ_CHARACTERS)


def culprit(skills: Sequence[SkillLoaded], action: str, output: str) -> SkillLoaded | None:
    """A skill whose own files are involved. Else the last one loaded, unless the application is at fault."""
    if not skills or not output or re.search(_INCIDENTAL, output):
        return None
    if skill := _skill_named_in(skills, output):
        return skill
    # A skill's script may only have launched the application's tests.
    if (found := diagnose(output)) and found.type != FailureType.AGENT_ERROR:
        return None
    return _skill_named_in(skills, action) or (skills[-1] if _is_instruction_error(action, output) else None)


def headline(output: str) -> str:
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    # A traceback ends on its cause, and other tools begin with theirs.
    ordered = lines[::-1] if "Traceback (most" in output else lines
    stating = (line for pattern in (_MISUSE, _ERROR_WORDS) for line in ordered if re.search(pattern, line))
    return re.sub(_SHELL, "", next(stating, lines[-1]))


def _skill_named_in(skills: Sequence[SkillLoaded], text: str) -> SkillLoaded | None:
    text = text.replace("\\", "/")
    for skill in skills:
        folders = (f"skills/{skill.skill.rpartition(':')[2]}", skill.folder.replace("\\", "/"))
        if any(f"{folder}/" in text for folder in folders if "/" in folder):
            return skill
    return None


def _is_instruction_error(action: str, output: str) -> bool:
    """Output that states no error does not count: `diff` and `grep` also exit with 1 when they work."""
    if re.search(_CRASH, output):
        return False
    if re.search(_MISUSE, output, re.M):
        return True
    return bool(re.search(_ERROR_WORDS, output)) and not re.search(_APPLICATION, action[:_COMMAND_CHARACTERS])
