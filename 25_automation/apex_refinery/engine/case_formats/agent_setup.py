"""Reading what a case prepares for an agent: limits, variables, folders, a scaffold script and tool mocks."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.validation import (
    Fields,
    MaybeBlank,
    Text,
    Texts,
    ValidationError,
    json_value,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.cases.fields import first_of, inner_name
from apex_refinery.engine.cases.setup import CaseSetup, ScaffoldScript, ToolMock
from apex_refinery.engine.cases.source import CaseFile, opened
from apex_refinery.engine.values import as_text, to_json


class _MockHeader(Fields):
    type: Literal["fixed", "agent"] = "fixed"
    expect: dict[str, Any] = {}
    error: bool = False
    abort_when: Any = None
    tools: Any = None


class _ListedTool(Fields, forbid_unknown_fields=False, rename="camel"):
    name: Text
    description: MaybeBlank = ""
    input_schema: dict[str, Any] | None = None


def read_setup(
    written: Mapping[str, Any], source: CaseFile, beside: Callable[[str], bool] | None = None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The values for `Case.agent`, and the files of `add_dirs`.

    `beside` picks the files of the case file's folder that go with a scaffold script.
    """
    agent = {key: json_value(value, key) for key, value in written.items() if value is not None}
    folders = source.files(list(parse(agent.get("add_dirs", []), Texts, "add_dirs")), "add_dirs")
    if agent.get("scaffold_script"):
        agent["scaffold_script"] = to_json(_scaffold(agent["scaffold_script"], source, beside))
    else:
        agent.pop("scaffold_script", None)
    if "env" in agent:
        agent["env"] = _variables(agent["env"])
    if "mocks" in agent:
        servers = parse(agent["mocks"], dict[str, dict[str, Any]], "mocks")
        agent["mocks"] = {
            server: {tool: _inline_mock(it, source, "mocks", server, tool) for tool, it in tools.items()}
            for server, tools in servers.items()
        }
    parse(agent, CaseSetup)
    return agent, folders


def scaffold_of(commands: Sequence[str]) -> dict[str, Any]:
    """The values for `Case.agent` that run these commands first. Each starts in the trial's folder."""
    script = "set -e\n" + "".join(f"(\n{command}\n)\n" for command in commands)
    return {"scaffold_script": to_json(_inline_scaffold(script))} if commands else {}


def _inline_scaffold(script: str) -> ScaffoldScript:
    return ScaffoldScript("scaffold.sh", {"scaffold.sh": script})


def _scaffold(written: object, source: CaseFile, beside: Callable[[str], bool] | None) -> ScaffoldScript:
    text: str = parse(written, Text, "scaffold_script")
    if "\n" in text or (" " in text and not os.path.isfile(source.path.parent / text)):
        return _inline_scaffold(text)
    files = source.files(text, "scaffold_script")
    if beside:
        files |= source.copied(source.path.parent, "", ("scaffold_script",), beside)
    return ScaffoldScript(inner_name(text), to_json(files))


def _variables(written: object) -> dict[str, str]:
    """The prefix keeps a case from setting what steers the agent itself, such as its service's address."""
    variables = parse(written, dict[str, Any], "env")
    for name in variables:
        if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name):
            remedy = "Rename it, or set it in the runner's `env`."
            raise ValidationError(("env", name), "a case's variables must start with `EVAL_`", remedy)
    return {name: as_text(value) for name, value in variables.items()}


def _inline_mock(written: object, source: CaseFile, *keys: str) -> Any:
    with under(*keys):
        fields = {"reply": written} if isinstance(written, str) else parse(written, dict[str, Any])
        files = to_json(source.files(fields.get("files"), "files"))
        return to_json(parse({**fields, "reply": as_text(fields.get("reply", "")), "files": files}, ToolMock))


def read_mock_folders(folders: Iterable[Path], root: Path) -> dict[str, dict[str, Any]]:
    """From `SERVER/TOOL.md` in each folder. A later folder's file replaces an earlier one's."""
    found = (path for folder in folders for path in sorted(folder.glob("*/*")))
    files = {(path.parent.name, path.name): path for path in found if not path.parent.name.startswith(".")}
    mocks: dict[str, dict[str, Any]] = {}
    for (server, name), path in files.items():
        if name.endswith(".md") and name.lower() != "readme.md":
            listed = _listed_tools(files.get((server, "_tools.json")), root).get(path.stem)
            with opened(path, root) as source:
                mocks.setdefault(server, {})[path.stem] = to_json(_mock_in_file(source, listed))
    return mocks


def _mock_in_file(source: CaseFile, listed: _ListedTool | None) -> ToolMock:
    document, body = source.parts()
    header = parse(document, _MockHeader)
    if header.type == "agent":
        refuse(("type",), "a mock that a model plays", "Give each tool a fixed answer, in TOOL.md.")
    files = {}
    if "{{file:" in body:
        files = source.copied(source.path.parent, "", (), lambda name: "/" in name or name in body)
    mock = ToolMock(body, header.error, json_value(header.expect, "expect"), files=to_json(files))
    return mock.replace(description=listed.description, input_schema=listed.input_schema) if listed else mock


def _listed_tools(path: Path | None, root: Path) -> dict[str, _ListedTool]:
    """From a saved answer to `tools/list`."""
    if path is None:
        return {}
    with opened(path, root) as source:
        answer = source.parsed()
        if isinstance(answer, dict):
            answer = first_of(answer.get("result", answer), list[Any], "tools")
        return {tool.name: tool for tool in parse(answer, list[_ListedTool], "tools")}
