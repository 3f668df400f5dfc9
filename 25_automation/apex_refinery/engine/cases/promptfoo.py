"""promptfoo's tests: a whole configuration, a list of tests, or CSV."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import slug
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases import promptfoo_csv
from apex_refinery.engine.cases.case import ROLES, Case, Check, Message, asking
from apex_refinery.engine.cases.checks import read_check
from apex_refinery.engine.cases.native import read_turns
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, opened
from apex_refinery.engine.cases.templates import render, render_all, resolved
from apex_refinery.engine.values import digest, strict_json

_PROMPT_NAMES = ("prompt", "input", "query", "question", "message", "request", "task")
_TEST_KEYS = ("description", "vars", "assert", "threshold", "metadata", "options")
# `provider` names promptfoo's judge, which the experiment's own replaces.
_OPTIONS = ("prefix", "suffix", "provider", "disableVarExpansion", "disableDefaultAsserts", "runSerially")
_CHAT = re.compile(r'\s*(?:\[\s*\{.*"role"|- role:)', re.DOTALL)
_REMEDY = "Apex runs no promptfoo code. Remove it, or use a `command` runner or check."


class _Suite(Struct):
    """What a configuration gives to every test."""

    config: CaseFile
    prompts: list[str]
    variables: dict[str, Any]
    default: Node


def read_config(document: Node, source: CaseFile, template: str | None) -> list[Case]:
    for key in ("scenarios", "extensions", "nunjucksFilters", "redteam"):
        if document.get(key).value:
            document.get(key).refuse(f"`{key}`", _REMEDY)
    for provider in document.get("providers").one_or_more():
        if isinstance(provider.value, dict) and provider.get("transform").present:
            provider.get("transform").refuse("a provider's `transform`", _REMEDY)
    prompts = [template] if template else list(_prompts(document.get("prompts"), source))
    default = _default_test(document.get("defaultTest"), source)
    suite = _Suite(source, prompts, _variables(default.get("vars"), source), default)
    return _numbered(_tests(document.get("tests"), source, suite))


def read_tests(source: CaseFile, template: str | None) -> list[Case]:
    return _numbered(_test_file(source, _Suite(source, [template] if template else [], {}, Node(None))))


def _default_test(node: Node, source: CaseFile) -> Node:
    if isinstance(node.value, str):
        with opened(source.locate(node.text(), node), source.root) as other:
            node = Node(other.parsed().value, node.keys)
    _refuse_code(node)
    return node


def _prompts(node: Node, source: CaseFile) -> Iterator[str]:
    for item in node.one_or_more():
        place = item.get("raw", "id") if isinstance(item.value, dict) else item
        if re.fullmatch(r"\S+\.(?:[cm]?js|ts|py)(?::\w+)?|exec:.*", place.text()):
            place.refuse(f"the computed prompt {place.value}", _REMEDY)
        if not re.fullmatch(r"file://.+|[^\s{]+\.(?:txt|md|json|j2)", place.text()):
            yield place.text()
        elif place.text().endswith(".txt"):
            yield from (
                part.strip()
                for part in re.split(r"(?m)^[ \t]*---[ \t\r]*$", source.text_of(place))
                if part.strip()
            )
        else:
            yield source.text_of(place).strip()


def _tests(node: Node, source: CaseFile, suite: _Suite) -> Iterator[Case]:
    for item in node.one_or_more():
        if not isinstance(item.value, str):
            yield from _cases(item, suite)
            continue
        if source is not suite.config or not item.value.endswith(
            (".csv", ".yaml", ".yml", ".json", ".jsonl")
        ):
            item.refuse(f"taking tests from {item.value}", "Put them in a YAML, JSON or CSV file.")
        for path in _matching(item, source):
            with opened(path, source.root) as other:
                yield from _test_file(other, suite)


def _matching(node: Node, source: CaseFile) -> list[Path]:
    name = node.text().removeprefix("file://")
    found = sorted(source.path.parent.glob(name)) if "*" in name and not Path(name).anchor else []
    return found or [source.locate(name, node)]


def _test_file(source: CaseFile, suite: _Suite) -> Iterator[Case]:
    if not promptfoo_csv.is_csv(source):
        yield from _tests(source.parsed(), source, suite)
        return
    for line, test in promptfoo_csv.rows(source.text):
        try:
            yield from _cases(Node(test), suite)
        except ValidationError as error:
            raise BadCaseFile(source.path, line, error.reason, error.remedy, error.unsupported) from None


def _refuse_code(test: Node) -> None:
    for node, known in ((test, _TEST_KEYS), (test.get("options"), _OPTIONS)):
        for key, item in node.pairs():
            if key not in known:
                item.refuse(f"`{key}`", _REMEDY)


def _cases(test: Node, suite: _Suite) -> Iterator[Case]:
    _refuse_code(test)
    options = Node(suite.default.get("options").mapping() | test.get("options").mapping(), test.keys)
    given = suite.variables | _variables(test.get("vars"), suite.config)
    shared = Node(None) if test.get("options").get("disableDefaultAsserts").flag(False) else suite.default
    assertions = [*shared.get("assert").items(), *test.get("assert").items()]
    description = test.get("description").scalar() if test.get("description").value else ""
    threshold = (test if test.get("threshold").present else suite.default).get("threshold")
    label = test.get("metadata").get("role")
    role = label.choice(ROLES) if label.value in ROLES else "normal"
    for chosen in [given] if options.get("disableVarExpansion").flag(False) else _expanded(given, test):
        variables = _resolved(chosen, test)
        checks = tuple(_check(item, variables, suite.config) for item in assertions)
        for prompt in suite.prompts or [_implied_prompt(variables, test)]:
            turns = _turns(prompt, variables, options)
            name = f"{slug(description or 'test', 32)}-{digest(turns)[:8]}"
            yield Case(name, turns, checks, role, {}, description, threshold.optional_number())


def _variables(node: Node, source: CaseFile) -> dict[str, Any]:
    if isinstance(node.value, str):
        with opened(source.locate(node.text(), node), source.root) as other:
            node = Node(other.parsed().mapping(), node.keys)
    return {name: _variable(item, source) for name, item in node.pairs()}


def _variable(node: Node, source: CaseFile) -> Any:
    if isinstance(node.value, list):
        return [_variable(item, source) for item in node.items()]
    if not (isinstance(node.value, str) and node.value.startswith("file://")):
        return node.plain()
    if node.value.endswith((".js", ".cjs", ".mjs", ".ts", ".py")):
        node.refuse(f"the computed variable {node.value}", _REMEDY)
    return source.text_of(node).strip()


def _expanded(variables: dict[str, Any], test: Node) -> Iterator[dict[str, Any]]:
    """A list of texts stands for one test with each."""
    choices = [
        value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if prod(map(len, choices)) > limits.CASES_PER_SET:
        test.fail(f"its variables expand to more than {limits.CASES_PER_SET:,} cases")
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _resolved(variables: dict[str, Any], test: Node) -> dict[str, Any]:
    try:
        return resolved(variables)
    except (OverflowError, RecursionError):
        test.fail("its variables name each other too often", "Write their texts out.")


def _check(node: Node, variables: dict[str, Any], source: CaseFile) -> Check:
    fields = dict(node.mapping())
    if node.get("type").text().endswith("llm-rubric"):
        fields.pop("provider", None)
    if "value" in fields and not node.get("type").text().endswith(("javascript", "python")):
        fields["value"] = render_all(node.get("value"), variables)
    if isinstance(fields.get("value"), list):
        fields["value"] = _variable(Node(fields["value"], node.get("value").keys), source)
    if isinstance(fields.get("value"), float) and "contains" in fields["type"]:
        fields["value"] = str(fields["value"]).removesuffix(".0")
    return read_check(Node(fields, node.keys), source)


def _implied_prompt(variables: dict[str, Any], test: Node) -> str:
    """Tests that come without a prompt template."""
    names = list(variables) if len(variables) == 1 else [name for name in _PROMPT_NAMES if name in variables]
    if len(names) != 1:
        remedy = "Name one variable `prompt`, or read these tests through their promptfooconfig.yaml."
        test.refuse(f"a test with no prompt and the variables {list(variables)}", remedy)
    return "{{" + names[0] + "}}"


def _turns(template: str, variables: dict[str, Any], options: Node) -> tuple[Message, ...]:
    prefix, suffix = options.get("prefix").text(""), options.get("suffix").text("")
    # In YAML, a bare `{{ name }}` would be read as a mapping.
    messages = _messages_in(template) if template.lstrip().startswith("[") else None
    if messages and not prefix + suffix:
        return read_turns(Node(render_all(Node(messages, options.keys), variables), options.keys))
    text = render(Node(template, options.keys), variables)
    if not text.strip():
        options.fail("its prompt is empty")
    # A template with loops or conditions is a list of messages only once it is filled in.
    if not _CHAT.match(template) or prefix + suffix:
        return asking(prefix + text + suffix)
    if not (messages := _messages_in(text)):
        options.fail(
            "its prompt is no list of messages once filled in", "Write values as `{{ name | dump }}`."
        )
    return read_turns(Node(messages, options.keys))


def _messages_in(text: str) -> Any:
    with suppress(ValueError, Unreadable):
        if text.lstrip().startswith("- role:"):
            return yaml_io.load_as_spelled(text)
        if re.match(r"\s*\[\s*\{", text):
            return strict_json(text)
    return None


def _numbered(cases: Iterator[Case]) -> list[Case]:
    """promptfoo's tests have no ids, and two may ask the same."""
    seen: dict[str, int] = {}
    numbered = []
    for case in cases:
        seen[case.id] = seen.get(case.id, 0) + 1
        numbered.append(case if seen[case.id] == 1 else case.replace(id=f"{case.id}-{seen[case.id]}"))
        if len(numbered) > limits.CASES_PER_SET:
            break
    return numbered
