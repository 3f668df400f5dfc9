"""One line of the doctor's report."""

from typing import Literal

from apex_refinery.common.structs import Struct


class HealthCheck(Struct):
    name: str
    state: Literal["ok", "missing", "broken"]
    """What is missing limits some commands. What is broken needs fixing."""
    detail: str
    remedy: str | None = None
