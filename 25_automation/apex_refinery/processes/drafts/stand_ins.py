"""A draft's expressions, for where the file has none or one that only its own engine can evaluate."""

import json
import re
from collections.abc import Iterator

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.processes.expressions.expression import read_expression
from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.model.graph import OTHERWISE, Flow, Graph, owner_of, part_of
from apex_refinery.processes.model.soundness import lacks_a_condition, missing_expressions
from apex_refinery.processes.model.timers import is_fixed_time, read_schedule

_BY_PART = {"timer": "PT1H", "items": "=1", "while": "=false", "until": "=false", "condition": "=true"}
_BY_PART |= {"in": "=null", "result": "=null", "payload": "={}"}


class DraftedExpression(Struct):
    key: str
    text: str
    why: str


def stand_ins(graph: Graph) -> Iterator[DraftedExpression]:
    flows = {it.id: it for it in graph.flows if it.source in graph.elements}
    for flow in (it for it in flows.values() if lacks_a_condition(it, graph)):
        is_only_one = all(it is flow or it.id in graph.expressions for it in graph.leaving(flow.source))
        text = OTHERWISE if is_only_one and not graph.elements[flow.source].default else _by_name(flow, graph)
        yield DraftedExpression(flow.id, text, "the file gives this flow no condition")
    for element in graph.elements.values():
        for key, what in missing_expressions(element, graph):
            yield DraftedExpression(key, _BY_PART[part_of(key)], f"the file gives it no {what}")
    for key, source in graph.expressions.items():
        if problem := _problem(key, source):
            why = f"{problem}, in `{one_line(source.text, 60)}`"
            yield DraftedExpression(key, _replacement(key, source, flows.get(key), graph), why)


def _problem(key: str, source: ExpressionSource) -> str | None:
    try:
        if part_of(key) == "timer" and is_fixed_time(source.text):
            read_schedule(source.text)
        else:
            read_expression(source)
    except ValueError as error:
        return str(error)
    return None


def _replacement(key: str, source: ExpressionSource, flow: Flow | None, graph: Graph) -> str:
    """A one-line script in Groovy or JavaScript often reads the same as JUEL."""
    line = re.sub(r"([=!]=)=", r"\1", source.text.removeprefix("return ").rstrip("; \n"))
    is_script = source.language not in ("", "feel", "juel", "xpath", "python", "structure", "another file")
    if is_script and not _problem(key, ExpressionSource(f"${{{line}}}")):
        return f"${{{line}}}"
    if flow:
        return _by_name(flow, graph)
    _, part, *variable = key.split(":", 2)
    name = variable[0] if variable else graph.elements[owner_of(key)].data.computes
    return _BY_PART.get(part) or f"=`{name.replace('.', '`.`')}`"


def _by_name(flow: Flow, graph: Graph) -> str:
    """A condition such as `=route_approved = "yes"`, so that the task before the gateway picks a flow."""
    source, leaving = graph.elements[flow.source], graph.leaving(flow.source)
    labels = [it.name or getattr(graph.elements.get(it.target), "name", "") for it in leaving]
    label = labels[leaving.index(flow)] if all(labels) and len(set(labels)) == len(labels) else flow.id
    names = [it.name for it in graph.elements.values()]
    has_own_name = source.name and names.count(source.name) == 1
    words = re.findall(r"[^\W_]+", source.name if has_own_name else source.id)
    return f"={'_'.join(['route', *words]).lower()} = {json.dumps(label, ensure_ascii=False)}"
