"""The two files of a process: `NAME.bpmn`, and `NAME.bindings.yaml` beside it."""

GRAPH, BINDINGS = ".bpmn", ".bindings.yaml"


def graph_beside(bindings: str) -> str:
    return bindings.removesuffix(BINDINGS) + GRAPH


def bindings_beside(either: str) -> str:
    return either if either.endswith(BINDINGS) else either.removesuffix(GRAPH) + BINDINGS
