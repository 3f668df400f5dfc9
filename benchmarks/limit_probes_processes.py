"""The probes of BPMN files, bindings, expressions and answers."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from xml.sax.saxutils import escape

from apex_refinery.common import limits
from probe import RAN, Command, Flood, Probe, Site, experiment, filled


def _process(
    site: Site, flows: list[tuple[str, str]], more: str = "", task: str = "", people: str = ""
) -> Command:
    """The first letter of an id gives its type."""
    types = {"s": "startEvent", "e": "endEvent", "t": "serviceTask", "p": "parallelGateway", "u": "userTask"}
    ids = dict.fromkeys(id for flow in flows for id in flow)
    parts = [f'<{types[id[0]]} id="{id}"/>' for id in ids if id[0] in types]
    parts += [f'<sequenceFlow id="f{n}" sourceRef="{a}" targetRef="{b}"/>' for n, (a, b) in enumerate(flows)]
    model = '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="flow">'
    site.repo.write("flow.bpmn", f"{model}{''.join(parts)}{more}</process></definitions>")
    tasks = "".join(f"  {id}: {{prompt: Go{task}}}\n" for id in ids if id[0] == "t")
    site.repo.write("flow.bindings.yaml", f"description: A flow.\ntasks:\n{tasks}{people}")
    return "lint", "flow.bindings.yaml"


def _row(tasks: int) -> list[tuple[str, str]]:
    return list(pairwise(["s", *(f"t{it}" for it in range(tasks)), "e"]))


def _elements(site: Site, number: int) -> Command:
    # A row has an odd number of parts. A second flow between two gateways makes it even.
    row = list(pairwise(["s", *(f"t{it}" for it in range((number - 7) // 2)), "p0", "p1", "e"]))
    return _process(site, row + [("p0", "p1")] * (1 - number % 2))


def _played(site: Site, flows: list[tuple[str, str]]) -> Command:
    _process(site, flows)
    return _play(site)


def _play(site: Site, **design: object) -> Command:
    site.repo.commit()
    site.repo.write("lab/b.yaml", site.repo.read("flow.bindings.yaml").replace("Go", "Do"))
    return experiment(site, "run", subject="flow", variants={"B": {"path": "b.yaml"}}, **design)


def _branchings(site: Site, ways: int) -> Command:
    flows = [("s", "p0"), ("p3", "t"), ("t", "e")]
    for stage, width in enumerate((10, 10, 10) if ways == 1000 else (7, 11, 13)):
        flows += [
            flow for it in range(width) for flow in pairwise((f"p{stage}", f"t{stage}_{it}", f"p{stage + 1}"))
        ]
    return _played(site, flows)


def _condition(site: Site, characters: int) -> Command:
    return _with_condition(site, "len(t0) != len('".ljust(characters - 2, "a") + "')")


def _with_condition(site: Site, condition: str) -> Command:
    more = '<exclusiveGateway id="x" default="f2"/><sequenceFlow id="c" sourceRef="x" targetRef="e">'
    more += f"<conditionExpression>{escape(condition)}</conditionExpression></sequenceFlow>"
    return _process(site, [("s", "t0"), ("t0", "x"), ("x", "e")], more)


def _voters(site: Site, number: int) -> Command:
    people = f"people:\n  u: {{prompt: Well, options: [approve, deny], by: consensus, voters: {number}}}\n"
    return _process(site, [("s", "t"), ("t", "u"), ("u", "e")], people=people)


def _evaluated(condition: str, site: Site) -> Command:
    _with_condition(site, condition)
    return _play(site)


def _bindings(site: Site, size: int) -> Command:
    _process(site, _row(1))
    text = site.repo.read("flow.bindings.yaml").replace("A flow.", "|\n  A flow.")
    site.repo.write("flow.bindings.yaml", filled(size, "#\n", text))
    return "process", "validate", "flow.bindings.yaml"


def _bound(inside: Callable[[], str], site: Site, head: str = "") -> Command:
    """A file with no bindings yet, whose process holds that too."""
    _process(site, _row(1), inside())
    site.repo.remove("flow.bindings.yaml")
    site.repo.write("flow.bpmn", head + site.repo.read("flow.bpmn"))
    return "process", "bind", "flow.bpmn"


def _bpmn_file(site: Site, size: int) -> Command:
    _bound(lambda: "<extensionElements></extensionElements>", site)
    head, tag, tail = site.repo.read("flow.bpmn").partition("</extensionElements>")
    site.repo.write("flow.bpmn", filled(size, '<a xmlns="b" c="d"/>', head, tag + tail))
    return "process", "bind", "flow.bpmn"


def _nested(tag: str, depth: int = 100_000) -> str:
    return "".join(f'<{tag} id="n{it}">' for it in range(depth)) + f"</{tag}>" * depth


def _many_variables(site: Site) -> Command:
    _with_condition(site, "=" + " and ".join(f'v{it} in ("a", "b", "c")' for it in range(40)))
    site.repo.remove("flow.bindings.yaml")
    return "process", "bind", "flow.bpmn"


def _endless_loop(site: Site) -> Command:
    more = '<exclusiveGateway id="x" default="f2"/><exclusiveGateway id="y"/>'
    more += '<sequenceFlow id="c" sourceRef="x" targetRef="y">'
    more += "<conditionExpression>len(t0) != 0</conditionExpression></sequenceFlow>"
    _process(site, [("s", "t0"), ("y", "x"), ("x", "e"), ("t0", "y")], more)
    return _play(site)


def _answer(site: Site, characters: int) -> Command:
    people = "people:\n  u: {prompt: Well, options: [approve, deny]}\n"
    _process(site, [("s", "t"), ("t", "u"), ("u", "e")], people=people)
    site.repo.apex(*_play(site, interactions={"u": {"mode": "grouped"}}), code=None)
    bundle = re.findall(r"ASK-\w+", site.repo.apex("experiment", "answer").out)[0]
    return (
        "experiment",
        "answer",
        bundle,
        "A=approve",
        "B=deny",
        "--no-resume",
        f"--comment=B={'a' * characters}",
    )


_ENTITIES = "".join(f'<!ENTITY e{it + 1} "{f"&e{it};" * 10}">' for it in range(9))
_DOUBLED = ", ".join(f"v{it + 1}: [v{it}, v{it}]" for it in range(60))
_REFUSED = (1, 2)
PROBES = {
    "process-elements": Probe(limits.PROCESS_ELEMENTS, _elements, "{} elements"),
    "process-branchings": Probe(limits.PROCESS_BRANCHINGS, _branchings, **RAN),
    "process-steps": Probe(
        limits.PROCESS_STEPS, lambda site, n: _played(site, _row(n)), "within {} tasks", **RAN
    ),
    "process-visits": Probe(
        limits.PROCESS_VISITS, lambda site, n: _process(site, _row(1), task=f", max_visits: {n}"), "above {}"
    ),
    "process-voters": Probe(limits.PROCESS_VOTERS, _voters, "above {}"),
    "condition": Probe(limits.EXPRESSION_CHARACTERS, _condition, "{:,} characters"),
    "bindings": Probe(limits.SKILL_YAML_BYTES, _bindings, proof="0 faults"),
    "bpmn-file": Probe(limits.TEXT_FILE_BYTES, _bpmn_file, proof="valid with it"),
    "answer": Probe(limits.ANSWER_CHARACTERS, _answer),
    "bpmn-entities": Flood(
        partial(
            _bound,
            lambda: "<documentation>&e9;</documentation>",
            head=f'<!DOCTYPE a [<!ENTITY e0 "a">{_ENTITIES}]>',
        ),
        "entities, which are refused",
        _REFUSED,
    ),
    "bpmn-deep": Flood(
        partial(_bound, lambda: f"<extensionElements>{_nested('a')}</extensionElements>"), "valid with it"
    ),
    "bpmn-sub-processes": Flood(partial(_bound, partial(_nested, "subProcess")), "300 elements", _REFUSED),
    "bpmn-variables": Flood(_many_variables, "Wrote flow.bindings.yaml", (0, 1)),
    "process-loop": Flood(_endless_loop, "a loop with no bound", _REFUSED),
    "feel-deep": Flood(
        lambda site: _with_condition(site, f"={'[' * 4000}t0{']' * 4000}"), "nests too deeply", _REFUSED
    ),
    "juel-deep": Flood(
        lambda site: _with_condition(site, f"${{{'!' * 9000}t0}}"), "nests too deeply", _REFUSED
    ),
    "python-deep": Flood(lambda site: _with_condition(site, f"{'-' * 9000}t0"), "nests too deeply", _REFUSED),
    "feel-work": Flood(
        partial(_evaluated, f"=count({{v0: t0, {_DOUBLED}}}.v60) = 2"), "grow too large", (0, 1)
    ),
    "juel-work": Flood(
        partial(_evaluated, "${t0" + ".replace('a', 'aaaaaaaaaa')" * 30 + " == 'a'}"),
        "grow too large",
        (0, 1),
    ),
}
