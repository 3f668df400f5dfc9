"""A BPMN process and its bindings. Only their bytes are read, so this needs no workflow engine."""

from apex_refinery.checks.lint import rules
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import read_bytes
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.process import read_process
from apex_refinery.repository.subjects.subject import graph_beside


def check_process(bindings: str) -> list[Finding]:
    contents = []
    for path in (graph_beside(bindings), bindings):
        try:
            contents.append(read_bytes(path))
        except (OSError, Unreadable) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            return [rules.UNREADABLE_FILE.at(path, f"It cannot be read: {reason}.")]
    return [as_finding(fault, bindings) for fault in read_process(*contents)[1]]


def as_finding(fault: Fault, bindings: str) -> Finding:
    path = bindings if fault.in_bindings else graph_beside(bindings)
    return rules.RULES[f"process-{fault.kind}"].at(path, str(fault), fault.line, remedy=fault.remedy)
