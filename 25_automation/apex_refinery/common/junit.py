"""Failed tests from a JUnit XML report."""

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line


class FailedTest(Struct):
    name: str
    message: str
    detail: str
    file: str


def failed_tests(report: bytes, path: str) -> list[FailedTest]:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(report)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ApexError(
            f"{path} is not a usable JUnit XML report: {error}",
            "Write it again, for example with `pytest --junitxml FILE`. XML entities are refused.",
        ) from None
    failed = []
    for case in root.iterfind(".//{*}testcase"):
        for problem in [*case.findall("{*}failure"), *case.findall("{*}error")][:1]:
            name = ".".join(filter(None, (case.get("classname"), case.get("name")))) or "An unnamed test"
            detail = redact("".join(problem.itertext()).strip())
            message = redact(problem.get("message") or detail.partition("\n")[0])
            failed.append(FailedTest(name, one_line(message, 300), detail, case.get("file", "")))
    return failed
