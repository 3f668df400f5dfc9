# TRANSITIONAL
from apex_refinery.common.node import Node
from apex_refinery.engine.cases import fields
from apex_refinery.engine.cases.case import Check, Selector
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types import table


def read_check(node: Node, source: CaseFile) -> Check:
    return table.read_check(node.value, source, *node.keys)


def read_selector(node: Node) -> Selector:
    return fields.read_selector(node.value, *node.keys)


def read_command(node: Node) -> list[str]:
    return fields.read_command(node.value, *node.keys)
