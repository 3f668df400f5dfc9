"""The one case type, whatever file it came from."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from apex_refinery.common.structs import Real, Struct
from apex_refinery.engine.values import as_text, bytes_from_json, digest

Role = Literal["normal", "boundary", "regression"]
ROLES: tuple[Role, ...] = ("normal", "boundary", "regression")
# The key of `Case.agent` that holds an adversarial player's `goal` and `turns`, and that player's role.
PLAYER = "player"
# The key of `Case.agent` that holds scripted answers to a process's human tasks.
FIXTURES = "fixtures"
# The key of `Case.agent` that holds a process's start `variables`, and the `events` that reach it.
PROCESS_INPUT = "process_input"
# The key of `Case.agent` that holds the limits which the case's format assumes where the case states none.
# A runner applies those that it can, and refuses no case for them.
DEFAULTS = "defaults"


class Message(Struct):
    role: str
    content: str


class Selector(Struct):
    """The part of a reply that gets graded: by default the whole output."""

    file: str | None = None
    path: str | None = None

    def __str__(self) -> str:
        parts = [f"{name} {value}" for name, value in (("path", self.path), ("file", self.file)) if value]
        return " in ".join(parts) or "the whole output"


WHOLE_OUTPUT = Selector()


class Check(Struct):
    type: str
    value: Any = None
    negated: bool = False
    weight: Real = 1
    select: Selector | None = None
    options: Mapping[str, Any] = {}
    # True if only a variant that has the skill can pass. Against `without_skill` it is shown, not scored.
    needs_skill: bool = False

    @property
    def name(self) -> str:
        return f"not-{self.type}" if self.negated else self.type

    @property
    def label(self) -> str:
        return self.name if self.value is None else f"{self.name}: {as_text(self.value)}"


class Case(Struct):
    id: str
    turns: tuple[Message, ...]
    checks: tuple[Check, ...] = ()
    role: Role = "normal"
    files: Mapping[str, bytes] = {}
    description: str = ""
    # The weighted score that passes. Without one, every check must pass.
    threshold: Real | None = None
    # For runners that drive an agent. `CaseSetup` reads it.
    agent: Mapping[str, Any] = {}

    @property
    def prompt(self) -> str:
        return self.turns[-1].content

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Case":
        files = {name: bytes_from_json(content) for name, content in data.get("files", {}).items()}
        return msgspec.convert({**data, "files": files}, cls)


class LeftOutCase(Struct):
    """A case that cannot run, or a file whose cases cannot be told apart. It never counts as a pass."""

    id: str
    """The case's id, or else the file's name."""
    origin: str
    """A path, or a record's id."""
    why_not: str
    remedy: str = ""
    line: int | None = None
    prompt: str = ""
    unsupported: bool = False
    """It is well-formed, and Apex cannot honour it."""

    def __str__(self) -> str:
        return f"{self.id} ({self.origin}{f':{self.line}' if self.line else ''}): {self.why_not}"


class CaseNote(Struct):
    """Something in a case file that was not read, and that keeps no case from running."""

    origin: str
    text: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.text}"


# What reading a case file gives.
Entry = Case | LeftOutCase | CaseNote


def user_turn(prompt: str) -> tuple[Message, ...]:
    return (Message("user", prompt),)


def conversation_text(turns: Iterable[Message]) -> str:
    return "\n\n".join(f"{turn.role}: {turn.content}" for turn in turns)


def trigger_check(should_trigger: bool) -> Check:
    return Check("skill-used", negated=not should_trigger, needs_skill=True)


def set_hash(cases: Iterable[Case]) -> str:
    """Pins everything that a case asks and checks, in any order and from any file."""
    return digest(sorted(map(case_hash, cases)))


def case_hash(case: Case) -> str:
    """Of what the case's files state. Their format's defaults are no part of that."""
    if DEFAULTS in case.agent:
        case = case.replace(agent={key: it for key, it in case.agent.items() if key != DEFAULTS})
    return digest(case)


def content_of(case: Case) -> str:
    """A hash of what a case asks and checks. Results store it, so it must never change."""
    return case_hash(case.replace(id="", role="normal", description=""))[:16]


class Split(NamedTuple):
    tuning: tuple[Case, ...]
    held_out: tuple[Case, ...]


def split(cases: Iterable[Case], held_out_share: float = 0.4) -> Split:
    """Whether a case is held out depends only on its turns, so adding or renaming cases moves none.

    Regression cases are never held out: whoever wrote the edit has seen them.
    """
    tuning: list[Case] = []
    held_out: list[Case] = []
    for case in cases:
        (held_out if draw(case) < held_out_share and case.role != "regression" else tuning).append(case)
    return Split(tuple(tuning), tuple(held_out))


def draw(case: Case) -> float:
    """From 0 to 1. The lowest draws are held out."""
    return int(digest(case.turns)[:8], 16) / 16**8
