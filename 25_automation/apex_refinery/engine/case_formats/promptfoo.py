"""promptfoo's tests: a whole configuration, a list of tests, or CSV, with `{{ variable }}` templates."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import product
from math import prod
from operator import getitem
from pathlib import Path
from typing import Any

from msgspec import field

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import slug
from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    Number,
    Scalar,
    ValidationError,
    json_value,
    parse,
    refuse,
)
from apex_refinery.engine.case_formats import promptfoo_csv
from apex_refinery.engine.case_formats.native import read_turns
from apex_refinery.engine.case_formats.promptfoo_assertions import read_assertion
from apex_refinery.engine.case_formats.promptfoo_prompts import read_prompts, read_providers
from apex_refinery.engine.case_formats.promptfoo_templates import render, resolved
from apex_refinery.engine.cases.case import ROLES, Case, Entry, Message, user_turn
from apex_refinery.engine.cases.fields import (
    as_mapping,
    first_of,
    one_or_more,
    refuse_other_keys,
)
from apex_refinery.engine.cases.size import within_limits
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, opened
from apex_refinery.engine.values import as_text, digest, strict_json

_TEST_FILES = (".csv", ".tsv", ".yaml", ".yml", ".json", ".jsonl")
# `provider` names promptfoo's judge, which the experiment's own replaces.
_OPTIONS = ("prefix", "suffix", "provider", "disableVarExpansion", "disableDefaultAsserts", "runSerially")
_CHAT = re.compile(r'\s*(?:\[\s*\{.*"role"|- role:)', re.DOTALL)
_REMEDY = "Of promptfoo's code, Apex runs only assertions. Remove it, or use a `command` runner or check."


class _TestFields(Fields):
    description: Any = None
    vars: Any = None
    assertions: list[Any] = field(default=[], name="assert")
    threshold: Number | None = None
    metadata: dict[str, Any] = {}
    options: dict[str, Any] = {}


class _PromptOptions(Fields, forbid_unknown_fields=False, rename="camel"):
    prefix: MaybeBlank = ""
    suffix: MaybeBlank = ""
    disable_var_expansion: bool = False


class _SharedParts(Struct):
    """What a configuration gives to every test."""

    config: CaseFile
    prompts: list[str]
    variables: dict[str, Any] = {}
    default: dict[str, Any] = {}
    files: dict[str, bytes] = {}


def read_config(document: dict[str, Any], source: CaseFile, template: str | None) -> list[Entry]:
    document = _without_references(document)
    for key in ("extensions", "nunjucksFilters", "redteam"):
        if document.get(key):
            refuse((key,), f"`{key}`", _REMEDY)
    files, notes = read_providers(document.get("providers") or document.get("targets"), source)
    prompts = [template] if template else within_limits(read_prompts(document.get("prompts"), source))
    default = document.get("defaultTest")
    if isinstance(default, str):
        default = _document(source.locate(default, ("defaultTest",)), source)
    default = _without_code(default, ("defaultTest",))
    variables = _variables(default.get("vars"), ("defaultTest", "vars"), source)
    suite = _SharedParts(source, prompts, variables, default, files)
    # With no tests, promptfoo sends each prompt once.
    tests = document.get("tests") or ([{}] if prompts and not document.get("scenarios") else [])
    entries = _tests(tests, ("tests",), source, suite)
    entries += source.each_case(
        one_or_more(document.get("scenarios"), "scenarios"), partial(_scenario, suite=suite), "scenario"
    )
    return [*_numbered(entries), *notes]


def read_tests(source: CaseFile, template: str | None) -> list[Entry]:
    return _numbered(_test_file(source, _SharedParts(source, [template] if template else []), is_alone=True))


def _without_references(document: dict[str, Any]) -> Any:
    """Fills in each `$ref` to another part of the configuration. A schema's own references stay."""
    repeated = 0

    def filled(value: Any, above: tuple[str, ...]) -> Any:
        nonlocal repeated
        if above:
            repeated += 1 + (len(value) // limits.ALIASED_TEXT_CHARACTERS if isinstance(value, str) else 0)
        if repeated > limits.YAML_ALIASED_NODES:
            reason = f"its `$ref` keys expand to more than {limits.YAML_ALIASED_NODES:,} values"
            raise ValidationError((), reason, "Put what the tests share in `defaultTest`.")
        if isinstance(value, list):
            return [filled(item, above) for item in value]
        if not isinstance(value, dict):
            return value
        pointer = value.get("$ref")
        if isinstance(pointer, str) and pointer.startswith("#/") and pointer not in above and len(above) < 3:
            with suppress(LookupError, TypeError):
                return filled(reduce(getitem, pointer[2:].split("/"), document), (*above, pointer))
        return {key: filled(item, above) for key, item in value.items()}

    return filled(document, ())


def _scenario(written: object, keys: Keys, suite: _SharedParts) -> Iterator[Entry]:
    """Each of its tests, with each of its sets of variables and assertions."""
    if isinstance(written, str):
        for path in suite.config.matching(written, keys):
            with opened(path, suite.config.root) as other:
                listed = one_or_more(other.parsed())
                entries = within_limits(
                    it for item, place in listed for it in _scenario(as_mapping(item), place, suite)
                )
            yield from entries
        return
    scenario = as_mapping(written, *keys)
    for config, place in one_or_more(scenario.get("config") or {}, *keys, "config"):
        shared = _without_code(config, place)
        assertions = [
            *first_of(suite.default, list[Any], "assert"),
            *first_of(shared, list[Any], "assert", at=place),
        ]
        variables = suite.variables | _variables(shared.get("vars"), (*place, "vars"), suite.config)
        own = suite.replace(variables=variables, default=suite.default | shared | {"assert": assertions})
        yield from _tests(scenario.get("tests") or [{}], (*keys, "tests"), suite.config, own)


def _tests(written: object, keys: Keys, source: CaseFile, suite: _SharedParts) -> list[Entry]:
    def read(item: object, place: Keys) -> Iterator[Entry]:
        if not isinstance(item, str):
            yield from _cases(item, place, suite)
            return
        if source is not suite.config or not item.endswith(_TEST_FILES):
            refuse(place, f"taking tests from {item}", "Put them in a YAML, JSON or CSV file.")
        for path in source.matching(item, place):
            try:
                with opened(path, source.root) as other:
                    entries = _test_file(other, suite)
            except BadCaseFile as problem:
                entries = [problem.left_out()]
            yield from entries

    return source.each_case(one_or_more(written, *keys), read, "test")


def _test_file(source: CaseFile, suite: _SharedParts, is_alone: bool = False) -> list[Entry]:
    if not promptfoo_csv.is_csv(source):
        return _tests(source.parsed(), (), source, suite)
    table = promptfoo_csv.CsvTable.of(source, suite.prompts, suite.default, is_alone)

    def read(row: promptfoo_csv.Row, _: Keys) -> list[Case]:
        try:
            return within_limits(_cases(table.test(row), (), suite))
        except ValidationError as error:
            raise BadCaseFile(source.path, row.line, error.reason, error.remedy, error.unsupported) from None

    entries = source.each_case(((row, ()) for row in table.rows), read, "row")
    return [*entries, *(source.note(f"the column `{name}` is not read") for name in table.unread)]


def _without_code(written: object, keys: Keys) -> dict[str, Any]:
    """The test as a mapping. It is refused if it has a key that only promptfoo could run."""
    test = as_mapping(written, *keys)
    refuse_other_keys(test, _TestFields.__struct_encode_fields__, _REMEDY, at=keys)
    if (options := test.get("options")) is not None:
        refuse_other_keys(as_mapping(options, *keys, "options"), _OPTIONS, _REMEDY, at=(*keys, "options"))
    return test


def _cases(written: object, keys: Keys, suite: _SharedParts) -> Iterator[Case]:
    test, default = parse(_without_code(written, keys), _TestFields, *keys), suite.default
    options = parse((default.get("options") or {}) | test.options, _PromptOptions, *keys)
    given = suite.variables | _variables(test.vars, (*keys, "vars"), suite.config)
    assertions, threshold = one_or_more(test.assertions, *keys, "assert"), test.threshold
    if not first_of(test.options, bool, "disableDefaultAsserts", at=(*keys, "options"), default=False):
        shared = first_of(default, list[Any], "assert", at=("defaultTest",), default=[])
        assertions = one_or_more(shared, "defaultTest", "assert") + assertions
    if threshold is None:
        threshold = first_of(default, Number, "threshold", at=("defaultTest",), default=None)
    description = str(parse(test.description, Scalar, *keys, "description")) if test.description else ""
    role = next((it for it in ROLES if it == test.metadata.get("role")), ROLES[0])
    for chosen in _expanded(given, keys, suite.config, not options.disable_var_expansion):
        variables = resolved(chosen, keys)
        asked = within_limits(
            _turns(it, variables, options, keys) for it in suite.prompts or [_implied_prompt(variables, keys)]
        )
        checks = within_limits(
            it for item, place in assertions for it in read_assertion(item, place, variables, suite.config)
        )
        for turns in asked:
            name = f"{slug(description or 'test', 32)}-{digest(turns)[:8]}"
            yield Case(name, turns, tuple(checks), role, suite.files, description, threshold)


def _variables(written: object, keys: Keys, source: CaseFile) -> dict[str, Any]:
    """Files are read later, when each combination is known."""
    if isinstance(written, str | list):
        paths = [path for name, place in one_or_more(written, *keys) for path in source.matching(name, place)]
        return {
            name: it
            for path in paths
            for name, it in _variables(_document(path, source), keys, source).items()
        }
    return dict(json_value(as_mapping(written, *keys), *keys))


def _document(path: Path, source: CaseFile) -> dict[str, Any]:
    with opened(path, source.root) as other:
        return as_mapping(other.parsed())


def _choices(value: object, keys: Keys, source: CaseFile, expands: bool) -> list[Any]:
    """A list of texts makes one test for each text, and a glob one for each file."""
    if isinstance(value, list):
        items = within_limits(
            it for item, place in one_or_more(value, *keys) for it in _choices(item, place, source, False)
        )
        return items if expands and value and isinstance(value[0], str) else [items]
    if not (isinstance(value, str) and value.startswith("file://")):
        return [value]
    if value.endswith((".js", ".cjs", ".mjs", ".ts", ".py")):
        refuse(keys, f"the computed variable {value}", _REMEDY)
    return within_limits(_file_variable(path, keys, source) for path in source.matching(value, keys))


def _file_variable(path: Path, keys: Keys, source: CaseFile) -> str:
    if path.suffix not in (".yaml", ".yml"):
        return source.text_of(path, *keys).strip()
    with opened(path, source.root) as other:
        return as_text([json_value(other.parsed())])[1:-1]


def _expanded(
    variables: dict[str, Any], keys: Keys, source: CaseFile, expands: bool
) -> Iterator[dict[str, Any]]:
    choices = within_limits(
        _choices(it, (*keys, "vars", name), source, expands) for name, it in variables.items()
    )
    if prod(map(len, choices)) > limits.CASES_PER_SET:
        raise ValidationError(keys, f"its variables expand to more than {limits.CASES_PER_SET:,} cases")
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _implied_prompt(variables: dict[str, Any], keys: Keys) -> str:
    """For tests that come without a prompt template."""
    names = (
        list(variables)
        if len(variables) == 1
        else [name for name in variables if name.lower() in promptfoo_csv.PROMPT_NAMES]
    )
    if len(names) != 1:
        remedy = "Name one variable `prompt`, or read these tests through their promptfooconfig.yaml."
        refuse(keys, f"a test with no prompt and the variables {list(variables)}", remedy)
    return "{{" + names[0] + "}}"


def _turns(
    template: str, variables: dict[str, Any], options: _PromptOptions, keys: Keys
) -> tuple[Message, ...]:
    is_wrapped = options.prefix or options.suffix
    # In YAML, a bare `{{ name }}` would be read as a mapping.
    messages = _messages_in(template) if template.lstrip().startswith("[") else None
    if messages and not is_wrapped:
        return read_turns(render(messages, variables, keys), *keys)
    text = render(template, variables, keys)
    if not text.strip():
        raise ValidationError(keys, "its prompt is empty")
    # A template with loops or conditions is a list of messages only once it is filled in.
    if not _CHAT.match(template) or is_wrapped:
        return user_turn(options.prefix + text + options.suffix)
    if not (messages := _messages_in(text)):
        reason = "its prompt is no list of messages once filled in"
        raise ValidationError(keys, reason, "Write values as `{{ name | dump }}`.")
    return read_turns(messages, *keys)


def _messages_in(text: str) -> Any:
    with suppress(ValueError, Unreadable):
        if text.lstrip().startswith("- role:"):
            return yaml_io.load_as_spelled(text)
        if re.match(r"\s*\[\s*\{", text):
            return strict_json(text)
    return None


def _numbered(entries: list[Entry]) -> list[Entry]:
    """promptfoo's tests have no ids, and two may ask the same."""
    seen = Counter[str]()

    def numbered(case: Case) -> Case:
        seen[case.id] += 1
        return case if seen[case.id] == 1 else case.replace(id=f"{case.id}-{seen[case.id]}")

    return [numbered(entry) if isinstance(entry, Case) else entry for entry in entries]
