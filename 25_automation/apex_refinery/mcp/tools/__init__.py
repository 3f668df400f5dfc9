"""The one table of tool modules: the groups of `apex mcp --tools`. Each has `TOOLS`, a tuple of `Tool`."""

from collections.abc import Iterable
from importlib import import_module

from apex_refinery.mcp.tool import Tool

MODULES = (
    "overview",
    "proposals",
    "skills",
    "failures",
    "suites",
    "drafts",
    "experiments",
    "refinement",
    "widgets",
    "processes",
)


def all_tools(groups: Iterable[str] = MODULES) -> dict[str, Tool]:
    return {tool.name: tool for name in groups for tool in import_module(f"{__name__}.{name}").TOOLS}
