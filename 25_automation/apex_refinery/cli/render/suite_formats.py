"""The result of `apex test` for CI: JUnit XML, GitHub's annotations, and a Markdown summary."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from apex_refinery.cli.render.ci import annotation
from apex_refinery.cli.render.junit import as_document
from apex_refinery.common import markdown
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import visible
from apex_refinery.experiments.suites import sentences
from apex_refinery.experiments.suites.results import CaseDetail, SkillTestResult, SuiteReport

_NO_CASES = "It has no cases, so it is untested."
# GitHub drops a summary above 1 MiB.
_MOST_BREAKS_SHOWN = 50


class _CaseLine(Struct):
    """A case, or a remark on a whole skill. `tag` is JUnit's, and empty for a pass."""

    name: str
    tag: str = ""
    message: str = ""
    text: str = ""
    path: str = ""


def as_junit(report: SuiteReport, *, strict: bool) -> str:
    root = Element("testsuites", name="apex test")
    suites = [(f"{it.skill} [{it.runner}]", it.seconds, list(_lines(it))) for it in report.skills]
    suites += [
        (it, 0.0, [_CaseLine("cases", "failure" if strict else "skipped", _NO_CASES)])
        for it in report.untested
    ]
    # CI systems take a report with no cases for a broken run.
    for name, seconds, lines in suites or [("apex test", 0.0, [_CaseLine(sentences.headline(report))])]:
        suite = SubElement(root, "testsuite", _totals(lines), name=visible(name), time=f"{seconds:.3f}")
        for line in lines:
            case = SubElement(suite, "testcase", classname=visible(name), name=visible(line.name))
            case.attrib |= {"file": visible(line.path)} if line.path else {}
            if line.tag:
                SubElement(case, line.tag, message=visible(line.message)).text = visible(line.text)
    root.attrib |= {key: str(sum(int(it.attrib[key]) for it in root)) for key in _totals([])}
    return as_document(root)


def annotations(report: SuiteReport, *, strict: bool) -> Iterator[str]:
    for result in report.skills:
        for line in (it for it in _lines(result) if it.tag in ("failure", "error")):
            title = f"{result.skill} [{result.runner}]: {line.name}"
            yield annotation("error", result.entry, None, title, line.message, line.text) + "\n"
    for name in report.untested:
        yield annotation("error" if strict else "warning", None, None, name, _NO_CASES) + "\n"


def as_markdown(report: SuiteReport) -> str:
    parts = ["## apex test", f"**{markdown.inline(sentences.headline(report))}**"]
    if rows := sentences.table_of(report):
        columns = [name for name in rows[0] if any(row.get(name) for row in rows)]
        cells = [columns, *([row.get(name, "") for name in columns] for row in rows)]
        lines = [f"| {' | '.join(map(markdown.inline, row))} |" for row in cells]
        parts.append("\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]]))
    breaks = [(it, line) for it in report.skills for line in _lines(it) if line.tag == "failure"]
    for result, line in breaks[:_MOST_BREAKS_SHOWN]:
        parts.append(f"### {markdown.inline(f'{result.skill} on {result.runner}: {line.name}')}")
        parts += [markdown.inline(line.message), markdown.block(line.text)]
    notes = [f"{', '.join(skills)}: {text}" for text, skills in sentences.notes_of(report).items()]
    notes += [f"Only the first {_MOST_BREAKS_SHOWN} breaks are shown."] if breaks[_MOST_BREAKS_SHOWN:] else []
    notes += [f"Untested, with no cases: {', '.join(report.untested)}"] if report.untested else []
    parts += [
        "\n".join(f"- {markdown.inline(it)}" for it in notes),
        markdown.inline(sentences.missable(report)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _lines(result: SkillTestResult) -> Iterator[_CaseLine]:
    details = {it.case: it for it in result.details}
    verdicts = {
        "broken": ("failure", "This case broke."),
        "failing": (
            "skipped",
            f"This case failed {'on the base' if result.design.has_base else 'before'} too.",
        ),
        "unsettled": ("error", "The run could not tell whether this case broke."),
    }
    for case in result.cases:
        tag, message = verdicts.get(case.state, ("", ""))
        text = _text(result, details[case.case]) if tag and case.case in details else ""
        yield _CaseLine(case.case, tag, message, text, result.entry)
    yield from (_CaseLine(it.id, "skipped", f"Left out: {it.why_not}", it.remedy) for it in result.left_out)
    if loss := sentences.pooled_loss(result):
        yield _CaseLine("all cases", "failure", loss, f"replay: {result.replay}", result.entry)
    if result.status == "invalid":
        yield _CaseLine("the run", "error", sentences.problem_of(result), "", result.entry)


def _text(result: SkillTestResult, detail: CaseDetail) -> str:
    fields = sentences.fields_of(result, detail) | {"replay": detail.replay}
    return "\n".join(f"{label}: {text}" for label, text in fields.items())


def _totals(lines: list[_CaseLine]) -> dict[str, str]:
    tags = [it.tag for it in lines]
    counted = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(tags))} | {key: str(tags.count(tag)) for key, tag in counted.items()}
