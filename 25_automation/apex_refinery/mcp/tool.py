"""What a tool is: a function whose name, docstring and annotations are what the agent sees."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from apex_refinery.common.structs import Struct
from apex_refinery.mcp.overflow import Cut, Overflow
from apex_refinery.mcp.schemas import JsonSchema, input_schema, schema_of
from apex_refinery.repository.session import Notify

Skill = Annotated[str, "A skill's name or path."]


class ToolContext(Struct):
    """A tool's first parameter."""

    folder: Path
    notify: Notify
    """What it is told comes back as the result's `notes`."""
    overflow: Overflow
    agent: str
    """What the client calls itself."""


class Effects(Struct):
    read_only: bool = False
    destructive: bool = False
    idempotent: bool = False
    open_world: bool = False


READS = Effects(read_only=True, idempotent=True)
# Records are named by their content, so the same call adds nothing twice.
RECORDS = Effects(idempotent=True)
SPENDS = Effects(open_world=True)


class Tool(Struct):
    """`function(call, ...)` runs in a thread, returns a NamedTuple, and fails with an ApexError."""

    function: Callable[..., Any]
    effects: Effects
    alias: str | None = None
    """To offer the same function under another name."""

    @property
    def name(self) -> str:
        return self.alias or self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split())

    @property
    def input_schema(self) -> JsonSchema:
        return input_schema(self.function)

    @property
    def output_schema(self) -> JsonSchema:
        own = schema_of(get_type_hints(self.function)["return"])
        return own | {
            "properties": own["properties"] | {"notes": schema_of(list[str]), "cut": schema_of(Cut)}
        }
