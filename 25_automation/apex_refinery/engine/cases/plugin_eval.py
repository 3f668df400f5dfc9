"""`claude plugin eval` cases: a folder with `prompt.md` or `case.yaml`, and `graders/*.md`."""

import os
from pathlib import Path
from typing import Any

from apex_refinery.common import frontmatter
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.node import Node
from apex_refinery.engine.cases.case import Case, Check, asking
from apex_refinery.engine.cases.checks import read_check
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, header_of, opened

CASE_FILES = ("case.yaml", "prompt.md")
# The experiment sets the rounds and the model, the same for every case.
_NOT_FOR_THE_AGENT = ("schema_version", "tags", "runs", "model", "plugins", "expected_outcome")
_OWN_KEYS = {
    "regex": ("pattern", "flags", "match", "target"),
    "tool_used": ("tool", "input_match", "min", "max"),
    "tool_order": ("before", "after"),
    "file_exists": ("path", "exists"),
    "llm": ("criteria", "focus", "target"),
}


def is_case_folder(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in CASE_FILES)


def read_case(folder: Path, root: Path) -> Case:
    settings: dict[str, Any] = {}
    checks = []
    for path in filter(Path.is_file, (folder / name for name in CASE_FILES)):
        with opened(path, root) as source:
            document, body = _parts(source)
            checks += [_grader(item, "", source) for item in document.get("graders").items()]
            settings |= _settings(document, body)
    for path in sorted(folder.glob("graders/*.md")):
        with opened(path, root) as source:
            # Without front matter it is a note, not a grader.
            if frontmatter.opens(source.text) or "\ntype:" in f"\n{source.text}":
                checks.append(_grader(*_parts(source), source))
    if "prompt" not in settings:
        raise BadCaseFile(folder / "case.yaml", None, "the case has no prompt", "Write it in prompt.md.")
    name, description = settings.pop("name", folder.absolute().name), settings.pop("description", "")
    turns = asking(settings.pop("prompt"))
    return Case(name, turns, tuple(checks), description=description, agent=settings)


def _parts(source: CaseFile) -> tuple[Node, str]:
    if source.path.suffix != ".md":
        return source.parsed(), ""
    header = header_of(source.text)
    if not header and frontmatter.opens(source.text):
        raise Unreadable("the front matter is never closed", 1)
    return source.replace(text=header).parsed(), frontmatter.body(source.text).strip()


def _settings(document: Node, body: str) -> dict[str, Any]:
    pairs = [*document.pairs(), *document.get("execution").pairs(), *document.get("context").pairs()]
    skipped = (*_NOT_FOR_THE_AGENT, "execution", "context", "graders")
    settings = {
        key: item.scalar() if key in ("name", "description", "prompt") else item.plain()
        for key, item in pairs
        if key not in skipped and item.present
    }
    return settings | ({"prompt": body} if body else {})


def _grader(node: Node, body: str, source: CaseFile) -> Check:
    kind = node.get("type").text()
    if kind not in _OWN_KEYS:
        node.get("type").refuse(f"the grader type `{kind}`", f"Use one of: {', '.join(_OWN_KEYS)}.")
    for key, item in node.pairs():
        if key not in (*_OWN_KEYS[kind], "type", "name", "weight", "arm", "description", "criterion"):
            item.refuse(f"`{key}` on a `{kind}` grader", "Remove it.")
    shared = {"weight": node.get("weight").value, "select": _target(node.get("target", "focus"))}
    check = read_check(Node(_translated(kind, node, body) | shared, node.keys), source)
    arm = node.get("arm").choice(("with-only", "both"), "with-only" if check.needs_skill else "both")
    return check.replace(needs_skill=arm == "with-only")


def _translated(kind: str, node: Node, body: str) -> dict[str, Any]:
    if kind == "regex":
        pattern = {"value": node.get("pattern").value or body, "flags": node.get("flags").value}
        return pattern | _match(node.get("match"))
    if kind == "file_exists":
        name = "file-exists" if node.get("exists").flag(True) else "not-file-exists"
        return {"type": name, "value": node.get("path").text()}
    if kind == "llm":
        return {"type": "llm-rubric", "value": node.get("criteria").text(body)}
    fields = {"value" if key == "tool" else key: node.get(key).value for key in _OWN_KEYS[kind]}
    return {"type": kind.replace("_", "-"), **fields}


def _match(node: Node) -> dict[str, Any]:
    mode, _, number = node.text("contains").partition(":")
    if mode == "count" and number.strip().isdecimal():
        return {"type": "regex", "count": int(number)}
    wanted = node.choice(("contains", "not_contains"), "contains") == "contains"
    return {"type": "regex" if wanted else "not-regex"}


def _target(node: Node) -> dict[str, str] | None:
    if node.value in (None, "last_message"):
        return None
    if isinstance(node.value, dict) and node.value.get("source") == "file":
        return {"file": node.get("path").text()}
    return node.refuse(f"grading `{node.value}`", "Grade `last_message` or a file, or use `tool_used`.")
