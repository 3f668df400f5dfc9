"""The keys of a case that only a process reads: `variables`, `events` and `fixtures`."""

from typing import Any

from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    Scalar,
    Text,
    ValidationError,
    json_value,
    parse,
)
from apex_refinery.engine.cases.case import FIXTURES, PROCESS_INPUT
from apex_refinery.engine.cases.fields import one_or_more
from apex_refinery.engine.values import as_text


class _VoteFields(Fields):
    answer: Any = None
    comment: MaybeBlank = ""
    error: Scalar | None = None
    after: Text | None = None


class _BallotFields(Fields):
    votes: list[Any] = []


class _EventFields(Fields):
    message: Scalar | None = None
    signal: Scalar | None = None
    after: Text = Text("PT0S")
    variables: dict[str, Any] = {}


def read_process_input(
    variables: dict[str, Any] | None, events: list[Any] | None, fixtures: dict[str, Any] | None, keys: Keys
) -> dict[str, Any]:
    """The values for `Case.agent`."""
    given: dict[str, Any] = {}
    if variables is not None:
        given["variables"] = json_value(variables, *keys, "variables")
    if events is not None:
        given["events"] = [_event(*it) for it in one_or_more(events, *keys, "events")]
    found: dict[str, Any] = {PROCESS_INPUT: given} if given else {}
    if fixtures is not None:
        found[FIXTURES] = {
            task: [_votes(*visit) for visit in one_or_more(visits, *keys, FIXTURES, task)]
            for task, visits in fixtures.items()
        }
    return found


def _event(written: object, keys: Keys) -> dict[str, Any]:
    event = parse(written if isinstance(written, dict) else {"message": written}, _EventFields, *keys)
    if (event.message is None) == (event.signal is None):
        raise ValidationError(keys, "an event needs either a `message` or a `signal`")
    variables = json_value(event.variables, *keys, "variables")
    return {"name": str(event.message or event.signal), "after": str(event.after), "variables": variables}


def _votes(visit: object, keys: Keys) -> list[dict[str, str]]:
    """The scripted answers for one visit to a task, one for each voter."""
    if not (isinstance(visit, dict) and "votes" in visit):
        return [_vote(visit, keys)]
    return [_vote(*it) for it in one_or_more(parse(visit, _BallotFields, *keys).votes, *keys, "votes")]


def _vote(written: object, keys: Keys) -> dict[str, str]:
    """A mapping with none of a fixture's own keys is the answer itself: the variables that it sets."""
    if not isinstance(written, dict) or written.keys().isdisjoint(_VoteFields.__struct_fields__):
        return {"answer": _answer(written, keys), "comment": ""}
    vote = parse(written, _VoteFields, *keys)
    more = {name: str(it) for name, it in (("error", vote.error), ("after", vote.after)) if it}
    if more and vote.answer is None:
        return more
    return {"answer": _answer(vote.answer, (*keys, "answer")), "comment": vote.comment, **more}


def _answer(written: object, keys: Keys) -> str:
    if isinstance(written, dict | list | bool | float):
        return as_text(json_value(written, *keys))
    return str(parse(written, Scalar, *keys))
