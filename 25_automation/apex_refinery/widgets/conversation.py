"""The conversation that `play` takes: a JSON array of `{"role", "body"}` turns."""

from collections.abc import Sequence
from typing import Literal

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.validation import Fields, Text, ValidationError, parse
from apex_refinery.engine.cases.case import Message

_SHAPE = 'Give a JSON array such as [{"role": "user", "body": "Hello"}], oldest first and ending on the user.'


class _WidgetTurn(Fields, forbid_unknown_fields=False):
    role: Literal["user", "assistant"]
    body: Text


def parse_conversation(text: str) -> tuple[Message, ...]:
    """From a JSON array of `{"role", "body"}` turns."""
    try:
        return read_conversation(parse_json(text))
    except Unreadable as error:
        raise ApexError(f"The conversation cannot be read: {error}.", _SHAPE) from None


def read_conversation(document: object) -> tuple[Message, ...]:
    try:
        turns = tuple(Message(it.role, it.body) for it in parse(document, list[_WidgetTurn]))
    except ValidationError as error:
        raise ApexError(f"The conversation cannot be used: {error}.", _SHAPE) from None
    if not turns or turns[-1].role != "user":
        raise ApexError("The conversation does not end on a user's turn.", _SHAPE)
    return turns


def as_sent(turns: Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": turn.role, "body": turn.content} for turn in turns]
