"""One line of the doctor's report."""

from typing import Literal, NamedTuple


class HealthCheck(NamedTuple):
    name: str
    state: Literal["ok", "missing", "broken"]
    """What is missing limits some commands. What is broken needs fixing."""
    detail: str
    remedy: str | None = None
