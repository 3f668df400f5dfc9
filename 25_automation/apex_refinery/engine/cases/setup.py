"""What a case prepares for an agent, beyond its input files: a typed view of `Case.agent`."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from msgspec import Meta

from apex_refinery.common.validation import Fields, MaybeBlank, Positive, Scalar, Text, Texts, parse
from apex_refinery.engine.cases.case import DEFAULTS
from apex_refinery.engine.values import bytes_from_json

# By name. Each content is as `to_json` writes bytes.
StoredFiles = dict[str, str | dict[str, str]]


class ScaffoldScript(Fields):
    """A Bash script that runs in the trial's folder before the agent starts."""

    script: Text
    """Its name among `files`."""
    files: StoredFiles
    """The script and what lies beside it. They belong outside the trial's folder, for `$(dirname "$0")`."""

    @property
    def contents(self) -> dict[str, bytes]:
        return {name: bytes_from_json(content) for name, content in self.files.items()}


class ToolMock(Fields, omit_defaults=True):
    """What one tool of an MCP server answers."""

    reply: MaybeBlank = ""
    """It may hold `{{input.FIELD}}` and `{{file:NAME}}`, and NAME may hold `{input.FIELD}`."""
    error: bool = False
    expect: dict[str, Any] = {}
    """By dotted path into the input: a type's name, a `/regex/`, a literal, or a list of literals."""
    description: MaybeBlank = ""
    input_schema: dict[str, Any] | None = None
    files: StoredFiles = {}
    """What `{{file:NAME}}` can name."""


class CaseSetup(Fields, forbid_unknown_fields=False):
    max_turns: Positive | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, lt=1e18)] | None = None
    allowed_tools: Texts | None = None
    append_system_prompt: MaybeBlank = ""
    env: dict[str, Scalar] = {}
    add_dirs: Texts = Texts()
    """Folders among the case's `files` that the agent is meant to read, and not to change."""
    scaffold_script: ScaffoldScript | None = None
    mocks: dict[str, dict[str, ToolMock]] = {}
    """By server, then by tool."""

    @classmethod
    def of(cls, agent: Mapping[str, Any]) -> Self:
        """With the defaults of the case's format filled in. Raises ValidationError."""
        return parse({**agent.get(DEFAULTS, {}), **agent}, cls, "execution")
