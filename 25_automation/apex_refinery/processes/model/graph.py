"""A process's elements, and the flows between them."""

from collections.abc import Iterable, Mapping
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.processes.expressions.source import ExpressionSource

# The last two count as tasks when a binding stands in for all that they would run.
AGENT_TASKS = (
    *("task", "serviceTask", "sendTask", "businessRuleTask", "scriptTask"),
    *("callActivity", "adHocSubProcess"),
)
HUMAN_TASKS = ("task", "userTask", "manualTask")
SUB_PROCESSES = ("subProcess", "transaction")
CHOICES = ("exclusiveGateway", "inclusiveGateway")
ONE_WAY_GATEWAYS = ("exclusiveGateway", "eventBasedGateway")
UNCONDITIONAL_GATEWAYS = ("parallelGateway", "eventBasedGateway")
CATCHING = ("startEvent", "intermediateCatchEvent", "boundaryEvent", "receiveTask")
RESULTS_ONLY = "results"
"""The language of the conditions in a process that has no variables, and reads only its tasks' results."""
OTHERWISE = "otherwise"
MAIN = ""
"""The `parent` of the elements of the process that a trial starts."""


class EventTrigger(Struct):
    kind: str
    """`message`, `timer`, `error` and so on."""
    names: tuple[str, ...] = ()
    """Whatever the file calls it, the best name first."""
    interrupts: bool = True
    code_variable: str = ""
    payload_variable: str = ""
    """SpiffWorkflow puts all that a message carries into one variable."""
    code: str = ""
    """Of an error or an escalation. An event that catches with no code catches any."""


class LoopMarker(Struct):
    kind: Literal["parallel", "sequential", "standard"]
    item: str = ""
    """The variable that holds each instance's item."""
    results: str = ""
    """The variable that collects each instance's result."""
    first_count: int = 0
    """What `loopCounter` starts at."""
    maximum: int | None = None
    tests_first: bool = False


class VariableFlow(Struct):
    """The variables that an element's mappings set. Their expressions are among the graph's."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    keeps_results: bool = False
    """What it sets stays inside it, except what its output mappings pass on."""
    is_isolated: bool = False
    """The process that it calls sees only its input mappings."""
    computes: str = ""
    """The variable that a script task sets with one FEEL expression."""


class Element(Struct):
    id: str
    type: str
    """Its BPMN tag, such as `userTask`."""
    name: str = ""
    default: str | None = None
    """The id of a gateway's default flow."""
    parent: str = MAIN
    """The sub-process or called process that holds it."""
    body: str | None = None
    """The `parent` of the elements that it plays, if it is a sub-process or calls a process."""
    is_standby: bool = False
    """It is an event sub-process or another pool: no flow leads to it, and its own start event starts it."""
    attached_to: str | None = None
    event: EventTrigger | None = None
    loop: LoopMarker | None = None
    data: VariableFlow = VariableFlow()
    documentation: str = ""
    script: str = ""
    hooks: tuple[str, ...] = ()
    """The tags of its listeners and of the scripts around it."""

    @property
    def is_task(self) -> bool:
        return self.type in (*AGENT_TASKS, *HUMAN_TASKS) and self.body is None


class Flow(Struct):
    id: str
    source: str
    target: str
    name: str = ""
    condition: str = ""


class Lane(Struct):
    id: str
    name: str


class Graph(Struct):
    elements: Mapping[str, Element]
    flows: tuple[Flow, ...]
    lanes: tuple[Lane, ...] = ()
    """Lanes and pools. They affect only the drawing."""
    places: Mapping[str, list[float]] = {}
    """From the file's diagram: a shape's x, y, width and height, or each x and y along a flow."""
    expressions: Mapping[str, ExpressionSource] = {}
    """A condition under its flow's id, and any other under `expression_key`."""

    def of_type(self, *types: str) -> list[str]:
        return [it.id for it in self.elements.values() if it.type in types]

    def inside(self, parent: str) -> list[Element]:
        return [it for it in self.elements.values() if it.parent == parent]

    def within(self, element: Element) -> list[Element]:
        """Everything that it plays, at any depth."""
        found, pending = dict[str, Element](), [element]
        while pending:
            body = pending.pop().body
            new = [] if body is None else [it for it in self.inside(body) if it.id not in found]
            found |= {it.id: it for it in new}
            pending += new
        return list(found.values())

    def starts(self, parent: str) -> list[Element]:
        """Its start events, a plain one first."""
        found = (it for it in self.inside(parent) if it.type == "startEvent")
        return sorted(found, key=lambda it: it.event is not None)

    def starts_at_once(self, element: Element) -> bool:
        """Only the start event of an event sub-process or another pool waits for its timer or condition."""
        holder = self.elements.get(element.parent)
        return element.type == "startEvent" and not (holder and holder.is_standby)

    def entries(self, parent: str) -> list[str]:
        """Where it can begin. A sub-process with no start event begins wherever no flow leads."""
        if starts := self.starts(parent):
            return [it.id for it in starts]
        entered = {flow.target for flow in self.flows}
        return [
            it.id for it in self.inside(parent) if not (it.id in entered or it.attached_to or it.is_standby)
        ]

    def with_expressions(self, given: Mapping[str, str]) -> "Graph":
        """These replace the file's. A flow whose condition is `OTHERWISE` becomes the default."""
        defaults = {it.source: it.id for it in self.flows if given.get(it.id) == OTHERWISE}
        elements = {id: it.replace(default=defaults.get(id, it.default)) for id, it in self.elements.items()}
        stated = {key: ExpressionSource(it) for key, it in given.items() if key not in defaults.values()}
        flows = tuple(it.replace(condition=given.get(it.id, it.condition)) for it in self.flows)
        return self.replace(elements=elements, flows=flows, expressions={**self.expressions, **stated})

    def leaving(self, id: str) -> list[Flow]:
        return [flow for flow in self.flows if flow.source == id]

    def entering(self, id: str) -> list[Flow]:
        return [flow for flow in self.flows if flow.target == id]

    def boundaries(self, id: str) -> list[Element]:
        return [it for it in self.elements.values() if it.attached_to == id]

    def next(self, id: str) -> list[str]:
        return [*(flow.target for flow in self.leaving(id)), *(it.id for it in self.boundaries(id))]

    def after(self, ids: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        """Every element that can be reached from `ids` along at least one flow, or by a boundary event."""
        found, pending, avoided = set[str](), list(ids), set(avoiding)
        while pending:
            targets = set(self.next(pending.pop())) - found - avoided
            found |= targets
            pending += targets
        return found


def expression_key(id: str, part: str, variable: str = "") -> str:
    """`part` is one such as `timer`, `items` or `in`. docs/reference/bpmn.md lists them."""
    return ":".join(filter(None, (id, part, variable)))


def owner_of(key: str) -> str:
    """The element or flow that an expression belongs to."""
    return key.partition(":")[0]


def part_of(key: str) -> str:
    """Empty for a flow's condition."""
    return key.partition(":")[2].partition(":")[0]
