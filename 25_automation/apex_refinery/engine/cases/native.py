"""The project's own `cases.yaml`."""

from apex_refinery.common.node import Node
from apex_refinery.engine.cases.case import FIXTURES, PLAYER, ROLES, Case, Message, asking, trigger_check
from apex_refinery.engine.cases.checks import read_check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import digest

_KEYS = ("id", "description", "role", "prompt", "conversation", "files", "assert", "should_trigger")


def read_case(node: Node, source: CaseFile) -> Case:
    node.only(*_KEYS, "threshold", PLAYER, FIXTURES)
    if node.get("prompt").present == node.get("conversation").present:
        node.fail("a case needs either a `prompt` or a `conversation`")
    prompt = node.get("prompt")
    turns = asking(prompt.text()) if prompt.present else read_turns(node.get("conversation"))
    checks = [read_check(item, source) for item in node.get("assert").items()]
    if node.get("should_trigger").present:
        checks.append(trigger_check(node.get("should_trigger").flag()))
    return Case(
        id=node.get("id").scalar() if node.get("id").present else f"case-{digest(turns)[:8]}",
        turns=turns,
        checks=tuple(checks),
        role=node.get("role").choice(ROLES, "normal"),
        files=source.files(node.get("files")),
        description=node.get("description").text(""),
        threshold=node.get("threshold").optional_number(most=1),
        agent={key: read(node.get(key)) for key, read in _PARTS if node.value.get(key) is not None},
    )


def read_player_turns(node: Node) -> int:
    return node.integer(6, least=5, most=8)


def _player(node: Node) -> dict[str, str | int]:
    fields = Node({"goal": node.value}, node.keys) if isinstance(node.value, str) else node
    goal = fields.only("goal", "turns").get("goal").text()
    return {"goal": goal, "turns": read_player_turns(fields.get("turns"))}


def _fixtures(node: Node) -> object:
    from apex_refinery.engine.cases.fixtures import read_fixtures

    return read_fixtures(node)


_PARTS = ((PLAYER, _player), (FIXTURES, _fixtures))


def read_turns(node: Node) -> tuple[Message, ...]:
    turns = tuple(_turn(item) for item in node.items())
    if not turns or turns[-1].role != "user":
        node.fail("a conversation must end on a user's turn")
    return turns


def _turn(node: Node) -> Message:
    if isinstance(node.value, str):
        return Message("user", node.text())
    role = node.only("role", "content").get("role").choice(("user", "assistant", "system"))
    return Message(role, node.get("content").text())
