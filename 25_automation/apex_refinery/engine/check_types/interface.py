"""What a check type provides, and what it is given."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Fields, Number, Scalar, Text
from apex_refinery.engine.cases.case import Check, Message
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.runners.interface import TrialReply, Variant
from apex_refinery.engine.values import as_text

if TYPE_CHECKING:  # Lint reads checks, and must not pay for asyncio.
    from apex_refinery.engine.sandbox.launcher import Launcher


class CheckFields(Fields, kw_only=True):
    """The keys of every check in a case file. A subclass narrows `value`, and adds keys."""

    type: Text
    value: Any = None
    weight: Number | None = None
    select: Any = None
    over: Any = None
    metric: Any = None
    description: Any = None

    def check(self, value: object, **options: object) -> Check:
        name = self.type.removeprefix("not-")
        return Check(name, value, name != self.type, 1 if self.weight is None else self.weight, None, options)


class TextFields(CheckFields, kw_only=True):
    value: Scalar


class Ruling(NamedTuple):
    """Whether a check's condition holds, before any `not-`."""

    holds: bool
    detail: str = ""


class CheckInput(Struct):
    text: str
    """The part of the reply that the check selects."""
    reply: TrialReply
    """Its `files` are only those that the trial created."""
    prompt: str
    conversation: tuple[Message, ...]
    files: Mapping[str, bytes]
    """The trial's folder, as the trial left it."""
    variant: Variant
    launcher: "Launcher"
    ask_judge: Callable[[], Awaitable[Ruling]]
    """The judge's ruling on this check's `rubric`."""


class CheckType(Protocol):
    """Subclass it to get the defaults. A check on text needs only `grade`."""

    fields: type[CheckFields] = TextFields
    takes_number: bool = False
    """Whether the value in `--assert TYPE:VALUE` is a number."""
    ability: str | None = None
    """What the runner must report: `files`, `tools`, `skills` or `cost`."""
    reads_text: bool = True
    """Whether `select` and `over` apply."""
    runs_code: bool = False
    """Such a check needs the sandbox, and an agent may not add one."""
    program: str | None = None
    """What must be installed for it."""
    loads_own_files: bool = False
    """Whether `parse` gets a `file://` value as it is written, and not the file's content."""
    deterministic: bool = True

    def parse(self, fields: Any, source: CaseFile) -> Check:
        """From an instance of `self.fields`. The result is stored and hashed: use only JSON values."""
        return CheckFields.check(fields, str(fields.value))

    def rubric(self, check: Check) -> str | None:
        """What a judge must rule on, if the check needs one."""
        return None

    def local_data(self) -> Mapping[str, Mapping[str, str | int]]:
        """An identity for each thing that grading reads from this machine. Raises Halt if one is missing."""
        return {}

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        """Raises InfrastructureError if the check can neither pass nor fail."""

    def describe(self, check: Check) -> str | None:
        """The check as an instruction that can follow "Always" or "Never", if it asks for a format."""
        return None

    def expected_texts(self, check: Check) -> list[str]:
        """The answers that the check spells out. A refined skill must not copy them."""
        return []

    def advice(self, detail: str) -> str | None:
        """What a report should add about a ruling with this detail."""
        return None


def quoted(value: object) -> str:
    return "'" + as_text(value).replace("\n", "\\n") + "'"
