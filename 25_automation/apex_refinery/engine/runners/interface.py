"""What a runner is given, what it returns, and how it fails."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import UNSET, UnsetType

from apex_refinery.common import frontmatter
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_file
from apex_refinery.engine.cases.case import Message, Selector
from apex_refinery.engine.trial import NOT_REPORTED, Usage, total_usage

if TYPE_CHECKING:
    from apex_refinery.engine.sandbox.launcher import Launcher


# A judge that has a working folder finds `Task.evidence` here. Nothing in a subfolder can set it up.
EVIDENCE_FOLDER = "trial"


class Variant(Struct):
    """One version of a subject, held in memory. With no files it means "no skill"."""

    files: Mapping[str, bytes] = {}
    instructions_file: str | None = None
    executable: frozenset[str] = frozenset()
    # The name by which a runner reports that this skill was used.
    skill: str | None = None
    model: str | None = None
    settings: Mapping[str, Any] = {}
    # Overrides the experiment's result selector.
    selector: Selector | None = None
    # Overrides the run's, where the plugin itself changed. Unset, it is no part of a fingerprint.
    plugin_context: "PluginContext | UnsetType" = UNSET

    @property
    def instructions(self) -> str:
        """The file's text without its front matter. Raises ApexError if it is not text."""
        name = self.instructions_file
        return _body(name, self.files[name]) if name else ""

    def other_files(self, patterns: Sequence[str]) -> dict[str, bytes]:
        names = filter(glob_matcher(patterns).match, sorted(self.files)) if patterns else ()
        return {name: self.files[name] for name in names if name != self.instructions_file}


@lru_cache(maxsize=8)
def _body(name: str, data: bytes) -> str:
    try:
        text = decode_file(data, "replace").text
        if "\0" in text:
            raise Unreadable("it holds NUL bytes, so it is not text")
    except Unreadable as error:
        raise ApexError(f"{name} cannot be given to a model: {error}.", "Save it as UTF-8.") from None
    return frontmatter.body(text).strip()


class PluginContext(Struct):
    """What an agent finds around the subject, the same for every variant: its plugin, its neighbours."""

    # The subject's folder among the files. Empty where the subject is its plugin's root.
    folder: str
    plugin: str | None = None
    files: Mapping[str, bytes] = {}
    executable: frozenset[str] = frozenset()


class Meter(Protocol):
    """The run's budget, for a runner that makes more calls than it can know beforehand."""

    async def admit(self) -> None:
        """Ask before each call. Raises OutOfBudget once nothing is left, or Halt."""

    def record(self, used: Usage, *, is_estimate: bool = False) -> None:
        """Counts at once. The reply's `usage` is still the whole, and nothing is counted twice."""


class Task(Struct):
    """All that a runner learns of a trial: no checks, no case id, and no variant's name."""

    variant: Variant
    turns: tuple[Message, ...]
    files: Mapping[str, bytes] = {}
    agent: Mapping[str, Any] = {}
    # For a judge, the files of the trial that it grades. A model is shown the images among them.
    evidence: Mapping[str, bytes] = {}
    meter: Meter | None = None

    @property
    def folder_files(self) -> dict[str, bytes]:
        return {**self.files, **{f"{EVIDENCE_FOLDER}/{name}": it for name, it in self.evidence.items()}}


class ToolCall(Struct, omit_defaults=True):
    name: str
    input: Any
    # None if the runner does not report it.
    result: str | None = None


class TrialReply(Struct):
    output: str
    # Without waits for rate limits.
    seconds: float = 0.0
    usage: Usage = NOT_REPORTED
    # The files that the trial made or changed.
    files: Mapping[str, bytes] = {}
    tool_calls: tuple[ToolCall, ...] = ()
    skills_used: tuple[str, ...] = ()
    truncated: bool = False
    # Set when the subject itself broke down, such as a script that crashed. The trial fails.
    failure: str | None = None
    # For the transcript only.
    conversation: tuple[Message, ...] = ()
    log: str = ""
    # Files of the trial's folder that it removed.
    deleted: tuple[str, ...] = ()
    # The variant's files were installed elsewhere, and not in the trial's folder.
    skill_lay_apart: bool = False
    # What the case's scaffold script left in the folder before the trial began.
    scaffolded: Mapping[str, bytes] = {}

    @staticmethod
    def joined(replies: Sequence["TrialReply"], said: Sequence[Message]) -> "TrialReply":
        """The replies of one conversation as one, whose output is the last reply's."""
        return replies[-1].replace(
            seconds=sum(it.seconds for it in replies),
            usage=total_usage(it.usage for it in replies),
            files={name: data for it in replies for name, data in it.files.items()},
            tool_calls=tuple(call for it in replies for call in it.tool_calls),
            skills_used=tuple(dict.fromkeys(name for it in replies for name in it.skills_used)),
            truncated=any(it.truncated for it in replies),
            conversation=tuple(said),
        )


class Estimate(Struct):
    likely: Usage = NOT_REPORTED
    # What the budget reserves. The runner must not be able to use more.
    ceiling: Usage = NOT_REPORTED


class Traits(Struct):
    # Of "files", "tools", "skills", "cost", "agent", "metered" (it asks the `Meter` before each call),
    # and the keys of `Case.agent` that the runner honours.
    abilities: frozenset[str] = frozenset()
    model: str | None = None
    deterministic: bool = False
    # Patterns for the variant's files that reach the subject, beside its instructions.
    reads: tuple[str, ...] = ()
    # Environment variables that must be set. Their values are removed from all that is stored.
    key_names: tuple[str, ...] = ()
    starts_processes: bool = False
    # Whatever decides results and is not in the options, such as a script's hash. A resumed run must match.
    identity: str = ""
    # What to do when one of `key_names` is not set.
    key_remedy: str = "Set it to the key, then run again."
    # Keys that come from no variable. They are removed like the others.
    other_keys: tuple[str, ...] = ()
    # What a person should know before they agree to the run.
    cautions: tuple[str, ...] = ()
    # A sentence for the user, if a cluster's workers cannot run these trials.
    why_not_on_cluster: str = ""


class RunnerContext(Struct):
    # Relative paths in the options start here.
    base: Path
    environment: Mapping[str, str]
    launcher: "Launcher"
    # Empty for a judge.
    variants: Sequence[Variant] = ()
    plugin_context: PluginContext | None = None
    # Of the repository that governs the subject.
    root: Path | None = None


class TrialRunner(Protocol):
    """A factory makes one from a mapping of options and a `RunnerContext`, or raises ValidationError.

    Nothing starts, and no key is needed, before `run`.
    """

    traits: Traits

    def estimate(self, task: Task) -> Estimate: ...

    async def run(self, task: Task) -> TrialReply:
        """Called concurrently, and may be cancelled. Raises InfrastructureError or Halt."""

    async def close(self) -> None: ...
