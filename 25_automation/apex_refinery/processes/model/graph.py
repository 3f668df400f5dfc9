"""A process's elements, and the flows between them."""

from collections.abc import Iterable, Mapping

from apex_refinery.common.structs import Struct

AGENT_TASKS = ("task", "serviceTask", "sendTask", "businessRuleTask")
HUMAN_TASKS = ("task", "userTask", "manualTask")


class Element(Struct):
    id: str
    type: str
    """Its BPMN tag, such as `userTask`."""
    name: str = ""
    default: str | None = None
    """The id of a gateway's default flow."""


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

    def of_type(self, *types: str) -> list[str]:
        return [it.id for it in self.elements.values() if it.type in types]

    def leaving(self, id: str) -> list[Flow]:
        return [flow for flow in self.flows if flow.source == id]

    def after(self, ids: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        """Every element that can be reached from `ids` along at least one flow."""
        found, pending, avoided = set[str](), list(ids), set(avoiding)
        while pending:
            targets = {flow.target for flow in self.leaving(pending.pop())} - found - avoided
            found |= targets
            pending += targets
        return found
