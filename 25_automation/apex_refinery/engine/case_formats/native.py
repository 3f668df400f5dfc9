"""The project's own `cases.yaml`."""

from typing import Any, Literal

from msgspec import field

from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    Scalar,
    Text,
    ValidationError,
    parse,
    under,
)
from apex_refinery.engine.case_formats.agent_setup import read_setup
from apex_refinery.engine.cases.case import (
    FIXTURES,
    PLAYER,
    Case,
    Entry,
    Message,
    Role,
    trigger_check,
    user_turn,
)
from apex_refinery.engine.cases.fields import DEFAULT_PLAYER_TURNS, PassMark, PlayerTurns, one_or_more
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import read_check
from apex_refinery.engine.values import digest

_SETUP_KEYS = ("max_turns", "timeout_seconds", "allowed_tools", "env", "add_dirs", "scaffold_script", "mocks")


class _TurnFields(Fields):
    role: Literal["user", "assistant", "system"]
    content: Text


class _PlayerFields(Fields):
    goal: Text
    turns: PlayerTurns = DEFAULT_PLAYER_TURNS


class _VoteFields(Fields):
    answer: Scalar
    comment: MaybeBlank = ""


class _BallotFields(Fields):
    votes: list[Any] = []


class _CaseFields(Fields):
    id: Scalar | None = None
    description: MaybeBlank = ""
    role: Role = "normal"
    prompt: Text | None = None
    conversation: Any = None
    files: Any = None
    checks: list[Any] = field(default=[], name="assert")
    should_trigger: bool | None = None
    threshold: PassMark | None = None
    player: Text | _PlayerFields | None = None
    fixtures: dict[str, Any] | None = None
    max_turns: Any = None
    timeout_seconds: Any = None
    allowed_tools: Any = None
    env: Any = None
    add_dirs: Any = None
    scaffold_script: Any = None
    mocks: Any = None


def knows_all_keys(written: dict[str, Any]) -> bool:
    return written.keys() <= set(_CaseFields.__struct_encode_fields__)


def read_native_cases(items: list[Any], keys: Keys, source: CaseFile) -> list[Entry]:
    listed = one_or_more(items, *keys)
    return source.each_case(listed, lambda it, place: [read_native_case(it, source, *place)], "case")


def read_native_case(written: object, source: CaseFile, *keys: str | int) -> Case:
    case = parse(written, _CaseFields, *keys)
    if (case.prompt is None) == (case.conversation is None):
        raise ValidationError(keys, "a case needs either a `prompt` or a `conversation`")
    turns = user_turn(case.prompt) if case.prompt else read_turns(case.conversation, *keys, "conversation")
    checks = [read_check(it, source, *keys, "assert", index) for index, it in enumerate(case.checks)]
    if case.should_trigger is not None:
        checks.append(trigger_check(case.should_trigger))
    files = source.files(case.files, *keys, "files")
    with under(*keys):
        agent, folders = read_setup({key: getattr(case, key) for key in _SETUP_KEYS}, source)
    files |= folders
    if case.player:
        agent[PLAYER] = (
            _PlayerFields(case.player) if isinstance(case.player, str) else case.player
        ).as_dict()
    if case.fixtures is not None:
        agent[FIXTURES] = {
            task: [_votes(*visit) for visit in one_or_more(visits, *keys, FIXTURES, task)]
            for task, visits in case.fixtures.items()
        }
    id = f"case-{digest(turns)[:8]}" if case.id is None else str(case.id)
    return Case(id, turns, tuple(checks), case.role, files, case.description, case.threshold, agent)


def read_turns(written: object, *keys: str | int) -> tuple[Message, ...]:
    listed = parse(written, list[Text | _TurnFields], *keys)
    turns = tuple(
        Message("user", it) if isinstance(it, str) else Message(it.role, it.content) for it in listed
    )
    if not turns or turns[-1].role != "user":
        raise ValidationError(keys, "a conversation must end on a user's turn")
    return turns


def _votes(visit: object, keys: Keys) -> list[dict[str, str]]:
    """The scripted answers for one visit to a human task of a process, one for each voter."""
    if not (isinstance(visit, dict) and "votes" in visit):
        return [_vote(visit, keys)]
    return [_vote(*it) for it in one_or_more(parse(visit, _BallotFields, *keys).votes, *keys, "votes")]


def _vote(written: object, keys: Keys) -> dict[str, str]:
    if not isinstance(written, dict):
        return {"answer": str(parse(written, Scalar, *keys)), "comment": ""}
    vote = parse(written, _VoteFields, *keys)
    return {"answer": str(vote.answer), "comment": vote.comment}
