"""skill-creator's `evals.json`, and trigger sets."""

from pathlib import Path

from apex_refinery.common.node import Node
from apex_refinery.engine.cases.case import Case, Check, asking, trigger_check
from apex_refinery.engine.cases.checks import read_check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import digest

_PROSE = ("text", "assertion", "description", "check", "name")
_LABELS = (*_PROSE, "id", "type", "weight", "category")


def read_evals(document: Node, source: CaseFile, skill: str | None) -> list[Case]:
    """With `skill`, only the evals meant for it: a plugin's file may hold those of several."""
    owner = document.get("skill_name").text("") if isinstance(document.value, dict) else ""
    evals = document.get("evals") if isinstance(document.value, dict) else document
    cases = []
    for number, node in enumerate(evals.items(), 1):
        meant_for = node.get("skill_name", "skill").text(owner)
        if skill is None or _is_for(meant_for, skill, source.path.absolute().parent.parent):
            cases.append(_eval(node, number, source))
    return cases


def _is_for(named: str, skill: str, folder: Path) -> bool:
    """Beside a skill, all evals are its own. In a plugin, all but those that name another skill."""
    name = named.rpartition(":")[2]
    return name in ("", skill.rpartition(":")[2]) or not (folder / "skills" / name).is_dir()


def _eval(node: Node, number: int, source: CaseFile) -> Case:
    expected = node.get("expected_output").text("").strip()
    listed = [*node.get("expectations").items(), *node.get("assertions").items()]
    checks = [_expectation(item, source) for item in listed]
    if expected and not checks:
        checks.append(Check("llm-rubric", f"The answer fits this description: {expected}"))
    if node.get("should_trigger").present:
        checks.append(trigger_check(node.get("should_trigger").flag()))
    label = node.get("id", "name", "eval_name")
    return Case(
        id=f"eval-{label.scalar() if label.present else number}",
        turns=asking(node.get("prompt").text()),
        checks=tuple(checks),
        files=source.files(node.get("files"), source.path.absolute().parent.parent),
        description=expected,
    )


def _expectation(node: Node, source: CaseFile) -> Check:
    if not isinstance(node.value, dict):
        return Check("llm-rubric", node.text())
    machine_keys = {key: value for key, value in node.value.items() if key not in _LABELS}
    if not machine_keys:
        return Check("llm-rubric", node.get(*_PROSE).text(), weight=node.get("weight").number(1))
    kind = node.get("type").text("").replace("_", "-")
    if not kind:
        node.refuse(f"an expectation with `{next(iter(machine_keys))}`", "Say it all in `text`.")
    if list(machine_keys) in (["pattern"], ["values"], ["path"]):
        machine_keys = {"value": machine_keys.popitem()[1]}
    check = {"type": kind, "weight": node.get("weight").value, **machine_keys}
    return read_check(Node(check, node.keys), source)


def read_triggers(document: Node) -> list[Case]:
    if isinstance(document.value, list):
        return [_trigger(item.get("query"), item.get("should_trigger").flag()) for item in document.items()]
    sides = (("should_trigger", True), ("should_not_trigger", False))
    return [_trigger(item, wanted) for key, wanted in sides for item in document.get(key).items()]


def _trigger(query: Node, should_trigger: bool) -> Case:
    turns = asking((query.get("query", "prompt") if isinstance(query.value, dict) else query).text())
    checks = (trigger_check(should_trigger),)
    return Case(f"trigger-{digest(turns)[:8]}", turns, checks, "normal" if should_trigger else "boundary")
