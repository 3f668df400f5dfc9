"""What can be wrong with a process. Change records hold a hash of a fault's reason, so do not reword one."""

from typing import Literal

from apex_refinery.common.structs import Struct

FaultKind = Literal[
    "malformed", "unreachable", "unbound", "unsupported", "unbounded", "credential", "above-ceiling"
]


class Fault(Struct):
    kind: FaultKind
    element: str | None
    """The id of the element at fault. None if the fault is in the whole file."""
    reason: str
    remedy: str = ""
    in_bindings: bool = False
    line: int | None = None
    ignorable: bool = False
    """Whether listing its element under `ignore` in the bindings accepts it."""

    def __str__(self) -> str:
        return f"`{self.element}`: {self.reason}." if self.element else f"{self.reason}."


class UnusableFile(Exception):
    """A file that cannot be read any further."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


class ProcessStuck(Exception):
    """A running process cannot reach an end event. The trial fails: this is no infrastructure error."""
