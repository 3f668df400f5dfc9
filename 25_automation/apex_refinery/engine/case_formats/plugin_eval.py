"""`claude plugin eval` cases: a folder with `prompt.md` or `case.yaml`, and `graders/*.md`."""

import os
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common import frontmatter
from apex_refinery.common.validation import Fields, MaybeBlank, Scalar, Text, json_value, parse, refuse, under
from apex_refinery.engine.case_formats.agent_setup import read_mock_folders, read_setup
from apex_refinery.engine.cases.case import Case, Check, user_turn
from apex_refinery.engine.cases.discovery import CASE_FOLDER_FILES
from apex_refinery.engine.cases.fields import first_key, first_of, refuse_other_keys, type_name
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, opened
from apex_refinery.engine.check_types.table import read_check

# The experiment sets the rounds and the model, the same for every case.
_NOT_FOR_THE_AGENT = ("schema_version", "tags", "runs", "model", "plugins", "expected_outcome")
_OWN_KEYS = {
    "regex": ("pattern", "flags", "match", "target"),
    "tool_used": ("tool", "input_match", "min", "max"),
    "tool_order": ("before", "after"),
    "file_exists": ("path", "exists"),
    "llm": ("criteria", "focus", "target"),
}


class _GraderFields(Fields, forbid_unknown_fields=False):
    match: MaybeBlank = "contains"
    exists: bool = True
    criteria: MaybeBlank | None = None
    arm: Literal["with-only", "both"] | None = None


def is_case_folder(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in CASE_FOLDER_FILES)


def read_case(folder: Path, root: Path) -> Case:
    settings: dict[str, Any] = {}
    checks, files = list[Check](), dict[str, bytes]()
    for path in filter(Path.is_file, (folder / name for name in CASE_FOLDER_FILES)):
        with opened(path, root) as source:
            document, body = source.parts()
            for index, grader in enumerate(first_of(document, list[Any], "graders")):
                with under("graders", index):
                    checks.append(_grader(grader, "", source))
            stated, folders = read_setup(_settings(document, body), source, beside=_is_fixture)
            settings |= stated
            files |= folders
    for path in sorted(folder.glob("graders/*.md")):
        with opened(path, root) as source:
            # Without front matter it is a note, not a grader.
            if frontmatter.opens(source.text) or "\ntype:" in f"\n{source.text}":
                checks.append(_grader(*source.parts(), source))
    if "prompt" not in settings:
        raise BadCaseFile(folder / "case.yaml", None, "the case has no prompt", "Write it in prompt.md.")
    name, description = settings.pop("name", folder.absolute().name), settings.pop("description", "")
    turns = user_turn(settings.pop("prompt"))
    if mocks := read_mock_folders(_mock_folders(folder, root), root):
        settings["mocks"] = mocks
    return Case(name, turns, tuple(checks), files=files, description=description, agent=settings)


def _is_fixture(name: str) -> bool:
    return name not in CASE_FOLDER_FILES and not name.startswith(("graders/", "mocks/"))


def _mock_folders(case: Path, root: Path) -> list[Path]:
    """The suite's, then each group's, then the case's own."""
    folders = []
    for folder in (case.resolve(), *case.resolve().parents):
        if not folder.is_relative_to(root):
            break
        folders.append(folder / "mocks")
        if folder.name == "evals" or os.path.exists(folder.parent / ".claude-plugin"):
            return folders[::-1]
    return folders[1::-1]


def _settings(document: object, body: str) -> dict[str, Any]:
    top = parse(document, dict[str, Any])
    sections = [
        ((), top),
        *(((key,), first_of(top, dict[str, Any], key)) for key in ("execution", "context")),
    ]
    settings = {
        key: str(parse(value, Scalar, *keys, key))
        if key in ("name", "description", "prompt")
        else json_value(value, *keys, key)
        for keys, section in sections
        for key, value in section.items()
        if key not in (*_NOT_FOR_THE_AGENT, "execution", "context", "graders") and value is not None
    }
    return settings | ({"prompt": body} if body else {})


def _grader(written: Any, body: str, source: CaseFile) -> Check:
    kind = type_name(written)
    if kind not in _OWN_KEYS:
        refuse(("type",), f"the grader type `{kind}`", f"Use one of: {', '.join(_OWN_KEYS)}.")
    known = (*_OWN_KEYS[kind], "type", "name", "weight", "arm", "description", "criterion")
    refuse_other_keys(written, known, "Remove it.", f" on a `{kind}` grader")
    shared = {"weight": written.get("weight"), "select": _selector(written)}
    grader = parse(written, _GraderFields)
    check = read_check(_as_native_check(written, grader, body) | shared, source)
    return check.replace(needs_skill=grader.arm == "with-only") if grader.arm else check


def _as_native_check(written: dict[str, Any], grader: _GraderFields, body: str) -> dict[str, Any]:
    kind = written["type"]
    if kind == "regex":
        return {
            "value": written.get("pattern") or body,
            "flags": written.get("flags"),
            **_match(grader.match),
        }
    if kind == "file_exists":
        name = "file-exists" if grader.exists else "not-file-exists"
        return {"type": name, "value": first_of(written, Text, "path")}
    if kind == "llm":
        return {"type": "llm-rubric", "value": body if grader.criteria is None else grader.criteria}
    fields = {"value" if key == "tool" else key: written.get(key) for key in _OWN_KEYS[kind]}
    return {"type": kind.replace("_", "-"), **fields}


def _match(match: str) -> dict[str, Any]:
    mode, _, number = match.partition(":")
    if mode == "count" and number.strip().isdecimal():
        return {"type": "regex", "count": int(number)}
    wanted = parse(match, Literal["contains", "not_contains"], "match") == "contains"
    return {"type": "regex" if wanted else "not-regex"}


def _selector(grader: dict[str, Any]) -> dict[str, str] | None:
    key = first_key(grader, "target", "focus")
    if (target := grader.get(key)) in (None, "last_message"):
        return None
    if not (isinstance(target, dict) and target.get("source") == "file"):
        refuse((key,), f"grading `{target}`", "Grade `last_message` or a file, or use `tool_used`.")
    return {"file": parse(target.get("path"), Text, key, "path")}
