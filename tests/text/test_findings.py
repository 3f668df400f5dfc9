"""A finding quotes skills and file names, and each format must hand that text on as text."""

import io
import json
import re
from contextlib import redirect_stdout
from urllib.parse import unquote
from xml.etree import ElementTree

from hypothesis import example, given, settings

from apex_refinery.checks.lint.rules import RULES
from apex_refinery.cli.reports import print_report
from apex_refinery.common.findings import Finding, Report
from text.texts import EVERYTHING, UNSEEN, texts


def any_text(test):
    quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
    return quick(example(EVERYTHING)(given(texts())(test)))


def printed(text, report_format):
    found = Finding("broken-link", "error", f"a/{text}", 3, text, text)
    with redirect_stdout(io.StringIO()) as out:
        print_report(Report(1, [found]), report_format, tool="lint", rules=RULES)
    assert not UNSEEN.search(
        out.getvalue().replace("\x7f", "") if out.getvalue()[0] == "{" else out.getvalue()
    )
    return out.getvalue()


def spelled(text):
    return UNSEEN.sub(lambda it: it[0].encode("unicode_escape").decode(), text)


@any_text
def test_json_gives_it_back(text):
    [found] = json.loads(printed(text, "json"))["findings"]
    assert (found["path"], found["message"], found["remedy"]) == (f"a/{text}", text, text)


@any_text
def test_sarif_gives_the_path_back(text):
    [result] = json.loads(printed(text, "sarif"))["runs"][0]["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w/%.~-]+", uri, re.ASCII)
    assert unquote(uri, errors="surrogateescape") == f"a/{text}"
    assert "[a](b)" not in result["message"]["text"]


@any_text
def test_junit_gives_it_back_spelled_out(text):
    [case] = ElementTree.fromstring(printed(text, "junit")).iter("testcase")
    assert (case.get("file"), case[0].get("message")) == (spelled(f"a/{text}"), spelled(text))


@any_text
def test_github_gets_one_command_that_holds_it(text):
    command, _summary = printed(text, "github").removesuffix("\n").split("\n")
    path, message = re.fullmatch(r"::error file=([^,:]*),line=3,title=broken-link::(.*)", command).groups()
    assert (unquote(path), unquote(message)) == (spelled(f"a/{text}"), spelled(f"{text}\n{text}"))


@any_text
def test_a_log_gets_no_command_and_no_extra_line(text):
    log = printed(text, "text")
    assert log.count("\n") == printed("plain", "text").count("\n")
    assert not re.search(r"(?m)^\s*::|##(?:vso)?\[", log)
