"""What a runner from another package is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

__all__ = ["Reply", "Request", "Runner", "TrialError", "Turn"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Turn:
    role: str
    """`system`, `user` or `assistant`."""
    content: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    """One turn to answer. It holds no checks, no case id and no variant's name."""

    instructions: str
    """The variant's text without its front matter. Empty where the variant is having no skill."""
    turns: tuple[Turn, ...]
    """The conversation so far."""
    model: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, slots=True)
class Reply:
    """A count of None means not reported, which is never the same as zero."""

    output: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class TrialError(Exception):
    """This trial says nothing about the skill. It is kept, and counted apart from failures."""


class Runner(Protocol):
    """It may also have `key_names`, `deterministic` and `async def close(self)`."""

    async def run(self, request: Request, /) -> Reply:
        """Called concurrently, and may be cancelled. An ApexError halts the run, which can be resumed."""
