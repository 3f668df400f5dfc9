"""Whether a tool's error is a skill's fault: only if the skill owns, or named, the thing that failed."""

import re
from collections.abc import Sequence

from apex_refinery.failures.capture.captures import ending
from apex_refinery.failures.capture.skills_in_use import SkillInUse
from apex_refinery.failures.diagnosis import FailureType, diagnose

_READ_CHARACTERS, _COMMAND_CHARACTERS = 20_000, 1000
# What an agent adds around a tool's output.
_WRAPPING = r"\AExit code -?\d+\b|Command exited with code -?\d+\s*\Z|</?tool_use_error>|\x1b\[[\d;]*m"
_SHELL = r"^(?:(?:\S*/)?(?:ba|z|da)?sh|\(eval\)): ?(?:(?:line )?\d+: )?"
_NO_FILE = r"no such file(?: or directory)?|(?:file|path|directory) does not exist|can't open file|ENOENT"
# The agent ran something that does not exist, or ran it wrongly.
_MISUSE = (
    rf"(?i){_NO_FILE}|(?:command )?not found|is not recognized as|is not a \w+ command|missing script"
    r"|no rule to make target|no module named|permission denied"
    r"|(?:unknown|unrecognized|invalid|illegal|unexpected|no such) (?:\w+ )?"
    r"(?:option|flag|argument|(?:sub)?command|choice|field|skill|tool|task)s?"
)
# In `cat: a.txt: No such file`, the first word only says who complains.
_SPEAKER = r"(?i)^[\w./-]+: (?!(?:command )?not found$|no such file|permission denied)"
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
    return ending(re.sub(_WRAPPING, "", error), _READ_CHARACTERS)


def headline(output: str) -> str:
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    # A traceback ends on its cause, and other tools begin with theirs.
    ordered = lines[::-1] if "Traceback (most" in output else lines
    stating = (line for pattern in (_MISUSE, _ERROR_WORDS) for line in ordered if re.search(pattern, line))
    return re.sub(_SHELL, "", next(stating, lines[-1]))


def culprit(skills: Sequence[SkillInUse], action: str, output: str) -> SkillInUse | None:
    """The skill whose script failed, or the latest one that names what is missing or misused."""
    if not output or re.search(_INCIDENTAL, output):
        return None
    action, output = action[:_COMMAND_CHARACTERS].replace("\\", "/"), output.replace("\\", "/")
    # A skill may only have launched the application's tests or lint.
    is_applications = (found := diagnose(output)) is not None and found.type != FailureType.AGENT_ERROR
    faulty = set() if is_applications else _complained_of(action, headline(output))
    for skill in reversed(skills):
        if _names_any(skill.text, faulty):
            return skill
        # A file that is missing from its folder, and that it never named, was the agent's guess.
        is_guess = skill.text and faulty and re.search(f"(?i){_NO_FILE}", output)
        if not is_guess and (
            _is_involved(skill, output) or (_is_involved(skill, action) and not is_applications)
        ):
            return skill
    return None


def _complained_of(action: str, line: str) -> set[str]:
    """The words of the action that the error calls missing or wrong."""
    if not re.search(_MISUSE, line):
        return set()
    asked = _words(action)
    complaint = re.sub(_SPEAKER, "", re.split(r"\. +(?=[A-Z])", line)[0])
    said = _words(re.sub(_MISUSE, " ", complaint))
    if not said:  # A file tool's error does not repeat the path.
        return _words(action.partition(" ")[2]) if len(action.split()) == 2 else set()
    return {word for word in asked if any(_ends_with(it, word) for it in said)}


def _names_any(instructions: str, faulty: set[str]) -> bool:
    """A skill gives a path from its own folder or the project's, where the agent gives all of it."""
    named = _words(re.sub(r"(?:\$\{?\w+\}?|\{\w+\}|<[\w -]+>|~)/", " ", instructions)) if faulty else set()
    paths = [it for it in named if "." in it or "/" in it]
    return any(word in named or any(_ends_with(word, it) for it in paths) for word in faulty)


def _words(text: str) -> set[str]:
    words = (it.removeprefix("./").strip("-:").rstrip("./") for it in re.findall(r"[\w./:@-]+", text))
    return {it for it in words if len(it) > 1}


def _ends_with(path: str, end: str) -> bool:
    return path == end or path.endswith(f"/{end}")


def _is_involved(skill: SkillInUse, text: str) -> bool:
    folders = (f"skills/{skill.bare_name}", skill.folder.replace("\\", "/"))
    return any(f"{folder}/" in text for folder in folders if "/" in folder)
