"""The cases that experiments run."""

from collections.abc import Sequence
from typing import Annotated, Any, Required, TypedDict, Unpack

from apex_refinery.changes import cases
from apex_refinery.engine.cases.case import Role
from apex_refinery.mcp.delegation import changes
from apex_refinery.mcp.tool import READS, RECORDS, Skill, Tool, ToolContext

_TYPES = (
    "equals, contains, icontains, contains-any, contains-all, starts-with, regex, is-json, llm-rubric, "
    "file-exists, tool-used, cost or latency. `not-` before one negates it."
)


class _CheckInput(TypedDict, total=False):
    type: Required[Annotated[str, _TYPES]]
    value: str | float | list[str] | dict[str, Any]
    weight: float


class _Extras(TypedDict, total=False):
    id: Annotated[str, "Using one again replaces that case."]
    should_trigger: Annotated[bool, "Whether an agent should load the skill for this prompt."]
    files: Annotated[dict[str, str], "Input files: each name, and its text."]


def add_case(
    call: ToolContext,
    skill: Skill,
    prompt: Annotated[str | list[str], "What the user says. A list is a conversation."],
    checks: Sequence[_CheckInput] = (),
    proposal: Annotated[str | None, "Make it this proposal's regression case."] = None,
    role: Role | None = None,
    **extras: Unpack[_Extras],
) -> cases.AddedCases:
    """Put a test case for a skill on record, and commit it. Nothing is run."""
    fields = {
        "conversation": [prompt] if isinstance(prompt, str) else prompt,
        "assert": list(checks),
        **extras,
    }
    return changes.add_case(call.folder, skill, fields, cases.CaseOptions(proposal, role), call.notify)


def list_cases(call: ToolContext, skill: Skill) -> cases.CaseList:
    """List a skill's test cases: those on record, and those in its own files."""
    return changes.list_cases(call.folder, skill, call.notify)


TOOLS = (Tool(add_case, RECORDS), Tool(list_cases, READS))
