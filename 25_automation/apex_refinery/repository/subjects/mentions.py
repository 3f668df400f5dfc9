"""The paths that a text names, and how it names each. This only matches text patterns."""

import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote

How = Literal["anchored", "run", "link", "read", "mention", "code"]
Mention = tuple[str, How]

PROSE = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst")
SCRIPTS = (".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".mts", ".ps1", ".cmd", ".bat", ".rb")
DATA = (".json", ".yaml", ".yml", ".toml", ".csv", ".xml", ".j2")
_ENDINGS = (*PROSE, *SCRIPTS, *DATA)

_KNOWN = "|".join(it[1:] for it in _ENDINGS)
_HINT = re.compile(rf"[./\\](?:(?<!\.)|(?i:{_KNOWN})\b)")
_PATH = re.compile(r"(?<![\w./\\${}@-])[\w${}@-]*+(?:/|[.\\][\w./\\])[\w./\\${}@-]*+")
_LINK = re.compile(
    r"""[\]=](?:(?<=\])(?:\(|: )|(?:(?<=href=)|(?<=src=))["'])\s*+(?:<([^>\n]{1,300})>|([^\s)"'<>]{1,300}))"""
)
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +([\w.]+) +import +(\w+)|import +([\w.]+))")
_ANCHOR = re.compile(r"(?:\{baseDir\}|\$\{?(?:\w+_)?(?:SKILL_DIR|PLUGIN_ROOT)\}?)/")
_VARIABLE = re.compile(r"(?:\$\{?\w+\}?)?/")
_QUOTE_AFTER_VARIABLE = re.compile(r"""(?<=[\w}])\\?["'](?=/)""")
_RUN = re.compile(
    r"(?i)(?:\b(?:runs?|execute|exec|source|invoke|call|command|(?:ba|z)?sh|python[\d.]*|node|tsx|bun|deno|ruby|perl|pwsh)"
    r"(?: +(?:-[\w-]+|the|script))*:?\s+[`\"'*\[]*|!`)(?:[^\]\n]*\]\()?\Z"
)
_COMMAND_START = re.compile(r"(?:\A|\n|`|\$ |&& |; |\| )\s*\Z")
_READ = re.compile(r"(?i)\b(?:read|follow|see|load|consult|refer|apply|use|obey|cat|include|according)s?\b")
# The path is where the agent puts its work: "update X", "save the plan to X", "record it in X".
_WRITTEN = re.compile(
    r"(?i)\b(?:(?:write|update|create|edit|generate)s?:?(?: the)?"
    r"|(?:write|save|append|add|output|log)s?\b[^,;:\n]{0,60}(?<!according)(?<!refer) (?:to|into|at|under)"
    r"|(?:save|record|log)s?(?: \w+){1,3} in):?\s+[`\"'*]*\Z"
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n\s*\n")
_LOOK_BACK = 120


def in_prose(text: str) -> list[Mention]:
    links = ((found[1] or found[2]).partition("#")[0].partition("?")[0] for found in _LINK.finditer(text))
    found: list[Mention] = [_anchored(unquote(it), "link") for it in links if it and ":" not in it]
    for path, before in _paths(text):
        if _RUN.search(before) or _is_a_command(path, before):
            found.append(_anchored(path, "run"))
        elif path.startswith(("@", "../")):
            found.append(_anchored(path.removeprefix("@"), "link"))
        elif _ANCHOR.match(path) or not _WRITTEN.search(before):
            is_read = _READ.search(_SENTENCE_END.split(before)[-1])
            found.append(_anchored(path, "read" if is_read else "mention"))
    return sorted(set(found))


def in_code(text: str) -> list[Mention]:
    """For a script, or the settings of a hook or server. Python's imports count as paths."""
    found = {_anchored(path, "code") for path, _ in _paths(text)}
    for package, member, module in _IMPORT.findall(text):
        name = package or module
        dots = len(name) - len(name.lstrip("."))
        stem = "../" * (dots - 1) + name[dots:].replace(".", "/")
        found |= {(f"{it}.py", "code") for it in (stem, f"./{stem}/{member}", f"./{stem}/__init__")}
    return sorted(found)


def _paths(text: str) -> Iterator[tuple[str, str]]:
    """Each with the text that leads up to it."""
    text, end = _QUOTE_AFTER_VARIABLE.sub("", text) if '"/' in text or "'/" in text else text, 0
    # Few words hold a slash or a known ending, and finding those first is several times quicker.
    while hint := _HINT.search(text, end):
        start = max(text.rfind(" ", end, hint.start()), end)
        found = next((it for it in _PATH.finditer(text, start) if it.end() > hint.start()), None)
        if found is None:
            return
        path, end = found[0].replace("\\", "/").rstrip(".}"), found.end()
        if not path.startswith("//") and ("/" in path or path.lower().endswith(_ENDINGS)):
            yield path, text[max(found.start() - _LOOK_BACK, 0) : found.start()]


def _is_a_command(path: str, before: str) -> bool:
    if not path.startswith("./"):
        return path.endswith((".sh", ".py")) and path.startswith(("scripts/", "bin/")) and before[-1:] == "\n"
    is_program = path.endswith(SCRIPTS) or "." not in path.rpartition("/")[2]
    return is_program and bool(_COMMAND_START.search(before))


def _anchored(path: str, how: How) -> Mention:
    """Without a leading variable. One that stands for the skill's or plugin's folder leaves no doubt."""
    if anchor := _ANCHOR.match(path):
        return path[anchor.end() :], "anchored"
    variable = _VARIABLE.match(path)
    return (path[variable.end() :] if variable else path), how
