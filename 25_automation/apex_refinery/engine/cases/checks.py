# TRANSITIONAL
from apex_refinery.common.node import Node
from apex_refinery.engine.cases import fields


def read_command(node: Node) -> list[str]:
    return fields.read_command(node.value, *node.keys)
