"""The one table of tool modules. Each has `TOOLS`, a tuple of `Tool`."""

from importlib import import_module

from apex_refinery.mcp.tool import Tool

MODULES = (
    "overview",
    "proposals",
    "skills",
    "failures",
    "suites",
    "experiments",
    "refinement",
    "widgets",
    "processes",
)


def all_tools() -> dict[str, Tool]:
    return {tool.name: tool for name in MODULES for tool in import_module(f"{__name__}.{name}").TOOLS}
