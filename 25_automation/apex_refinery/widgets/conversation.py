"""The conversation that `play` takes: a JSON array of `{"role", "body"}` turns."""

from collections.abc import Sequence

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.schemas import parse_json
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.case import Message

_SHAPE = 'Give a JSON array such as [{"role": "user", "body": "Hello"}], oldest first and ending on the user.'


def parse_conversation(text: str) -> tuple[Message, ...]:
    try:
        return read_conversation(parse_json(text))
    except Unreadable as error:
        raise ApexError(f"The conversation cannot be read: {error}.", _SHAPE) from None


def read_conversation(document: object) -> tuple[Message, ...]:
    try:
        turns = tuple(map(_turn, Node(document).items()))
    except ValidationError as error:
        raise ApexError(f"The conversation cannot be used: {error}.", _SHAPE) from None
    if not turns or turns[-1].role != "user":
        raise ApexError("The conversation does not end on a user's turn.", _SHAPE)
    return turns


def as_sent(turns: Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": turn.role, "body": turn.content} for turn in turns]


def _turn(node: Node) -> Message:
    return Message(node.get("role").choice(("user", "assistant")), node.get("body").text())
