"""`claude plugin eval` cases: a folder with `prompt.md` or `case.yaml`, and `graders/*.md`."""

import os
from pathlib import Path
from typing import Any

from apex_refinery.common import frontmatter
from apex_refinery.common.validation import Scalar, json_value, parse, under
from apex_refinery.engine.case_formats.agent_setup import read_mock_folders, read_setup
from apex_refinery.engine.case_formats.plugin_eval_graders import read_grader, read_transcript
from apex_refinery.engine.cases.case import DEFAULTS, Case, Check, Entry, Message, user_turn
from apex_refinery.engine.cases.discovery import CASE_FOLDER_FILES
from apex_refinery.engine.cases.fields import first_of, refuse_other_keys
from apex_refinery.engine.cases.setup import CaseSetup
from apex_refinery.engine.cases.source import BadCaseFile, opened

# The experiment sets the rounds and the model, the same for every case.
_NOT_FOR_THE_AGENT = ("schema_version", "tags", "runs", "model", "plugins", "expected_outcome")
_KNOWN_KEYS = (
    *_NOT_FOR_THE_AGENT,
    *("name", "description", "prompt", "execution", "context", "graders", "history_file"),
    *CaseSetup.__struct_fields__,
)
_DEFAULT_LIMITS = {
    "max_turns": 10,
    "timeout_seconds": 300,
    "allowed_tools": ["Read", "Glob", "Grep", "Skill"],
}


def read_case(folder: Path, root: Path) -> list[Entry]:
    try:
        return _entries(folder, root)
    except BadCaseFile as problem:
        return [problem.left_out(folder.absolute().name)]


def _entries(folder: Path, root: Path) -> list[Entry]:
    settings: dict[str, Any] = {}
    checks, files, history, notes = list[Check](), dict[str, bytes](), tuple[Message, ...](), list[Entry]()
    for path in filter(Path.is_file, (folder / name for name in CASE_FOLDER_FILES)):
        with opened(path, root) as source:
            document, body = source.parts()
            for index, grader in enumerate(first_of(document, list[Any], "graders")):
                with under("graders", index):
                    checks.append(read_grader(grader, "", source, folder))
            stated, folders = read_setup(_settings(document, body), source, beside=_is_fixture)
            if name := stated.pop("history_file", None):
                history = read_transcript(source.locate(name, ("context", "history_file")), root)
            settings |= stated
            files |= folders
    for path in sorted(folder.glob("graders/*.md")):
        with opened(path, root) as source:
            if frontmatter.opens(source.text) or "\ntype:" in f"\n{source.text}":
                checks.append(read_grader(*source.parts(), source, folder))
            elif path.name.lower() != "readme.md":
                notes.append(source.note("it has no front matter, so it is a note and no grader"))
    if "prompt" not in settings:
        raise BadCaseFile(folder / "case.yaml", None, "the case has no prompt", "Write it in prompt.md.")
    name, description = settings.pop("name", folder.absolute().name), settings.pop("description", "")
    turns = (*history, *user_turn(settings.pop("prompt")))
    if mocks := read_mock_folders(_mock_folders(folder, root), root):
        settings["mocks"] = mocks
    agent = settings | {DEFAULTS: _DEFAULT_LIMITS}
    return [Case(name, turns, tuple(checks), files=files, description=description, agent=agent), *notes]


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
    for keys, section in sections:
        refuse_other_keys(section, _KNOWN_KEYS, "Remove it.", at=keys)
    settings = {
        key: str(parse(value, Scalar, *keys, key))
        if key in ("name", "description", "prompt")
        else json_value(value, *keys, key)
        for keys, section in sections
        for key, value in section.items()
        if key not in (*_NOT_FOR_THE_AGENT, "execution", "context", "graders") and value is not None
    }
    return settings | ({"prompt": body} if body else {})
