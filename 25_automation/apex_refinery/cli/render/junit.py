"""A report as JUnit XML. An error is a failed case, and a warning is a passed case with output."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from apex_refinery.common.findings import Finding, Report
from apex_refinery.common.text import count, visible


def as_junit(report: Report, tool: str) -> str:
    name = f"apex {tool}"
    totals = {"tests": str(len(report.findings) or 1), "failures": str(len(report.errors)), "errors": "0"}
    suites = Element("testsuites", totals, name=name)
    suite = SubElement(suites, "testsuite", totals, name=name)
    suite.extend([_case(found) for found in report.findings])
    _number_duplicates(suite)
    if not report.findings:
        # CI systems take a report with no cases for a broken run.
        SubElement(suite, "testcase", classname=name, name=f"{count(report.skills, 'skill')} checked")
    return as_document(suites)


def as_document(suites: Element) -> str:
    indent(suites)
    # Character references keep the document valid whatever the encoding of standard output.
    document: bytes = tostring(suites, encoding="us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{document.decode()}'


def _number_duplicates(suite: Element) -> None:
    """GitLab shows only one of the cases that share a class and a name."""
    seen = Counter[tuple[str, str]]()
    for case in suite:
        key = case.attrib["classname"], case.attrib["name"]
        seen[key] += 1
        if seen[key] > 1:
            case.set("name", f"{key[1]} ({seen[key]})")


def _case(found: Finding) -> Element:
    path, rule, message = visible(found.path), visible(found.rule), visible(found.message)
    place = f"{path}:{found.line}" if found.line else path
    case = Element("testcase", classname=rule, name=place, file=path)
    if found.line:
        case.set("line", str(found.line))
    if found.severity == "error":
        detail = SubElement(case, "failure", type=rule, message=message)
    else:
        detail = SubElement(case, "system-out")
    detail.text = f"{place}: {found.severity}: {message}\n{visible(found.remedy)}"
    return case
