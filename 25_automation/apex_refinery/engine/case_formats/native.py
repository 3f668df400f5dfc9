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
    json_value,
    parse,
    under,
)
from apex_refinery.engine.case_formats.agent_setup import read_setup
from apex_refinery.engine.case_formats.process_input import read_process_input
from apex_refinery.engine.cases.case import (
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
from apex_refinery.engine.values import as_text, digest

_SETUP_KEYS = ("max_turns", "timeout_seconds", "allowed_tools", "env", "add_dirs", "scaffold_script", "mocks")


class _TurnFields(Fields):
    role: Literal["user", "assistant", "system"]
    content: Text


class _PlayerFields(Fields):
    goal: Text
    turns: PlayerTurns = DEFAULT_PLAYER_TURNS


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
    variables: dict[str, Any] | None = None
    events: list[Any] | None = None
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
    if case.variables and case.prompt is None and case.conversation is None:
        case = case.replace(prompt=Text(as_text(json_value(case.variables, *keys, "variables"))))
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
    agent |= read_process_input(case.variables, case.events, case.fixtures, keys)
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
