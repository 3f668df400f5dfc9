"""Small BPMN files, and a trial of one with no model: each task is bound to a fixture unless said otherwise."""

import asyncio
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import yaml

from apex_refinery.changes.case_sets import case_from_fields
from apex_refinery.processes.model.process import read_process
from apex_refinery.processes.play.trial import ProcessTrial

NAMESPACES = (
    'xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:zeebe="http://camunda.org/schema/zeebe/1.0" '
    'xmlns:camunda="http://camunda.org/schema/1.0/bpmn"'
)


def node(tag, id, inner="", **attributes):
    stated = "".join(f' {key.replace("__", ":")}="{it}"' for key, it in attributes.items())
    return f'<{tag} id="{id}"{stated}>{inner}</{tag}>'


def extension(xml):
    return f"<extensionElements>{xml}</extensionElements>"


def timer(time, tag="timeDuration"):
    return f"<timerEventDefinition><{tag}>{time}</{tag}></timerEventDefinition>"


def event(kind, name=""):
    return f'<{kind}EventDefinition {kind}Ref="{name}"/>' if name else f"<{kind}EventDefinition/>"


def body(paths, *nodes):
    """Paths are like `start>a>end`, and a last flow's condition may follow a space.

    An id that `nodes` lack is a start or end event if it begins so, and otherwise a service task.
    """
    parts, stated = list(nodes), set(re.findall(r' id="([^"]+)"', "".join(nodes)))
    for path in paths:
        ids, _, condition = path.partition(" ")
        ids = ids.split(">")
        for id in (it for it in ids if it not in stated):
            stated.add(id)
            parts.append(node({"sta": "startEvent", "end": "endEvent"}.get(id[:3], "serviceTask"), id))
        for source, target in pairwise(ids):
            inner = f"<conditionExpression>{escape(condition)}</conditionExpression>" * bool(
                condition and target == ids[-1]
            )
            parts.append(
                node("sequenceFlow", f"{source}_{target}", inner, sourceRef=source, targetRef=target)
            )
    return "\n".join(parts)


def definitions(main, *more, id="main"):
    return f"<definitions {NAMESPACES}>{node('process', id, main, isExecutable='true')}{''.join(more)}</definitions>"


def read(xml, **bindings):
    tasks = re.findall(r'<(?:serviceTask|sendTask) id="([^"]+)"', xml)
    elsewhere = {*bindings.get("tasks", ()), *bindings.get("commands", ())}
    fixtures = {id: {"default": {}} for id in tasks if id not in elsewhere} | bindings.pop("fixtures", {})
    return read_process(xml.encode(), yaml.safe_dump({"fixtures": fixtures, **bindings}).encode())


class Played(NamedTuple):
    route: str
    data: dict
    failure: str | None


def played(xml, case=None, **bindings):
    process, faults = read(xml, **bindings)
    assert [str(it) for it in faults] == []
    trial = ProcessTrial(process, case_from_fields({"prompt": "Go", **(case or {})}, Path(), Path()), None)
    reply = asyncio.run(trial.run())
    return Played(" ".join([*trial.done, *trial.ends]), json.loads(reply.output), reply.failure)
