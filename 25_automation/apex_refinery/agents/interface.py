"""What Apex needs from a coding agent. `apex lint` loads this and every row, so they import little."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

from apex_refinery.common import agent_table
from apex_refinery.common.structs import Struct

if TYPE_CHECKING:
    from apex_refinery.agents.events import Event, Row

Level = Literal["error", "warning", "off"]
SPEC_KEYS = frozenset({"name", "description", "license", "compatibility", "metadata", "allowed-tools"})
# The lint rules about what only Claude Code does.
CLAUDE_RULES = "dashes-in-value argument-placeholder bang-before-backtick listing-too-long reserved-name"


class Agent(agent_table.AgentBasics, Protocol):
    """Its parts are the modules `runner`, `install` and `transcript` in its folder, imported when needed."""

    lint_profile: "LintProfile"

    def runner(self) -> Callable[..., Any]:
        return cast(Callable[..., Any], self._part("runner").RUNNER)

    def installer(self) -> "Installer":
        return cast(Installer, self._part("install").INSTALLER)

    def transcripts(self) -> "TranscriptFormat":
        return cast(TranscriptFormat, self._part("transcript").FORMAT)

    def _part(self, module: str) -> Any:
        return import_module(f"..{module}", type(self).__module__)


AGENTS = cast(Mapping[str, Agent], agent_table.AGENTS)


class LintProfile(Struct):
    keys: frozenset[str]
    """The front-matter keys that the agent reads."""
    levels: Mapping[str, Level]
    """The rules whose level differs from the rule table's."""
    reads_metadata: bool = True
    """If so, a malformed `metadata` stops the skill from loading."""


def levels(error: str = "", warning: str = "", off: str = "") -> dict[str, Level]:
    """Each argument lists rule names, separated by spaces."""
    names: dict[Level, str] = {"error": error, "warning": warning, "off": off}
    return {name: level for level, listed in names.items() for name in listed.split()}


class TranscriptFormat(Struct):
    """How to find and read an agent's JSON Lines transcripts."""

    glob: Callable[[Path], str]
    """From the agent's home folder, for the files that may belong to a project."""
    recognises: Callable[["Row"], bool]
    events_of: Callable[["Row"], Iterator["Event"]]
    working_folder: Callable[["Row"], object] = lambda row: row.get("cwd")
    is_from_sub_agent: Callable[["Row"], object] = lambda row: False


class CommandPage(Struct):
    source: Path
    text: str
    description: str


class InstallContent(Struct):
    """What Apex offers to every agent."""

    commands: dict[str, CommandPage]
    """By the name that follows `/apex:`."""
    skills: dict[str, CommandPage]
    key_variables: tuple[str, ...]
    """The environment variables from which runners may read their keys."""


class SettingsEntry(Struct):
    """One value in a settings file that the user owns."""

    file: str
    keys: tuple[str | int, ...]
    value: Any
    is_item: bool = False
    """Whether `keys` lead to a list that holds the value among others."""


class AgentSetup(Struct):
    """What `apex install` adds. Paths are relative to the site's folder."""

    files: dict[str, str]
    entries: list[SettingsEntry]


class InstallSite(Struct):
    """One agent's settings folder, in a project or in the user's home."""

    agent: Agent
    project: Path | None
    """None for the user's home."""

    @property
    def folder(self) -> Path:
        return self.project / self.agent.project_folder if self.project else self.agent.home()

    @property
    def install_command(self) -> str:
        return f"apex install {self.agent.name}" + ("" if self.project else " --user")


class Installer(Struct):
    """What `apex install` and `apex doctor` need."""

    program: str
    setup: Callable[[InstallContent, InstallSite], AgentSetup]
    first_command: str
    """What the user types to try it out."""
    caveats: tuple[str, ...] = ()
    project_caveats: tuple[str, ...] = ()
    why_ignored: Callable[[InstallSite], tuple[str, str] | None] = lambda site: None
    """The reason and the remedy, if the agent ignores a complete installation."""
    has_plugin: Callable[[InstallSite], bool] = lambda site: False
    """Whether Apex is enabled there as a plugin."""
