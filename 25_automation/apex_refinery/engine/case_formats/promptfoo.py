"""promptfoo's tests: a whole configuration, a list of tests, or CSV, with `{{ variable }}` templates."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from math import prod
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
    Text,
    ValidationError,
    json_value,
    parse,
    refuse,
)
from apex_refinery.engine.case_formats import promptfoo_csv
from apex_refinery.engine.case_formats.native import read_turns
from apex_refinery.engine.cases.case import ROLES, Case, Check, Message, user_turn
from apex_refinery.engine.cases.fields import (
    as_mapping,
    first_key,
    first_of,
    one_or_more,
    refuse_other_keys,
    type_name,
)
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, opened
from apex_refinery.engine.check_types.table import read_check
from apex_refinery.engine.values import as_text, digest, strict_json

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
# Charged for each substitution, so that the size limit also stops empty variables from multiplying.
_SUBSTITUTION_COST = 100
_TAG = re.compile(r"\{[{%#]")


_PROMPT_NAMES = ("prompt", "input", "query", "question", "message", "request", "task")
# `provider` names promptfoo's judge, which the experiment's own replaces.
_OPTIONS = ("prefix", "suffix", "provider", "disableVarExpansion", "disableDefaultAsserts", "runSerially")
_CHAT = re.compile(r'\s*(?:\[\s*\{.*"role"|- role:)', re.DOTALL)
_REMEDY = "Apex runs no promptfoo code. Remove it, or use a `command` runner or check."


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


class _Suite(Struct):
    """What a configuration gives to every test."""

    config: CaseFile
    prompts: list[str]
    variables: dict[str, Any] = {}
    default: dict[str, Any] = {}


def read_config(document: dict[str, Any], source: CaseFile, template: str | None) -> list[Case]:
    for key in ("scenarios", "extensions", "nunjucksFilters", "redteam"):
        if document.get(key):
            refuse((key,), f"`{key}`", _REMEDY)
    for provider, keys in one_or_more(document.get("providers"), "providers"):
        if isinstance(provider, dict) and provider.get("transform") is not None:
            refuse((*keys, "transform"), "a provider's `transform`", _REMEDY)
    prompts = [template] if template else list(_prompts(document.get("prompts"), source))
    default = document.get("defaultTest")
    if isinstance(default, str):
        with opened(source.locate(default, ("defaultTest",)), source.root) as other:
            default = other.parsed()
    default = _without_code(default, ("defaultTest",))
    suite = _Suite(source, prompts, _variables(default.get("vars"), ("defaultTest", "vars"), source), default)
    return _numbered(_tests(document.get("tests"), ("tests",), source, suite))


def read_tests(source: CaseFile, template: str | None) -> list[Case]:
    return _numbered(_test_file(source, _Suite(source, [template] if template else [])))


def _prompts(written: object, source: CaseFile) -> Iterator[str]:
    for item, place in one_or_more(written, "prompts"):
        keys = (*place, first_key(item, "raw", "id")) if isinstance(item, dict) else place
        prompt = parse(item.get(keys[-1]) if isinstance(item, dict) else item, Text, *keys)
        if re.fullmatch(r"\S+\.(?:[cm]?js|ts|py)(?::\w+)?|exec:.*", prompt):
            refuse(keys, f"the computed prompt {prompt}", _REMEDY)
        if not re.fullmatch(r"file://.+|[^\s{]+\.(?:txt|md|json|j2)", prompt):
            yield prompt
        elif prompt.endswith(".txt"):
            parts = re.split(r"(?m)^[ \t]*---[ \t\r]*$", source.text_of(prompt, *keys))
            yield from filter(None, map(str.strip, parts))
        else:
            yield source.text_of(prompt, *keys).strip()


def _tests(written: object, keys: Keys, source: CaseFile, suite: _Suite) -> Iterator[Case]:
    for item, place in one_or_more(written, *keys):
        if not isinstance(item, str):
            yield from _cases(item, place, suite)
            continue
        if source is not suite.config or not item.endswith((".csv", ".yaml", ".yml", ".json", ".jsonl")):
            refuse(place, f"taking tests from {item}", "Put them in a YAML, JSON or CSV file.")
        name = parse(item, Text, *place).removeprefix("file://")
        found = sorted(source.path.parent.glob(name)) if "*" in name and not Path(name).anchor else []
        for path in found or [source.locate(name, place)]:
            with opened(path, source.root) as other:
                yield from _test_file(other, suite)


def _test_file(source: CaseFile, suite: _Suite) -> Iterator[Case]:
    if not promptfoo_csv.is_csv(source):
        yield from _tests(source.parsed(), (), source, suite)
        return
    for line, test in promptfoo_csv.rows(source.text):
        try:
            yield from _cases(test, (), suite)
        except ValidationError as error:
            raise BadCaseFile(source.path, line, error.reason, error.remedy, error.unsupported) from None


def _without_code(written: object, keys: Keys) -> dict[str, Any]:
    """The test as a mapping. It is refused if it has a key that only promptfoo could run."""
    test = as_mapping(written, *keys)
    refuse_other_keys(test, _TestFields.__struct_encode_fields__, _REMEDY, at=keys)
    if (options := test.get("options")) is not None:
        refuse_other_keys(as_mapping(options, *keys, "options"), _OPTIONS, _REMEDY, at=(*keys, "options"))
    return test


def _cases(written: object, keys: Keys, suite: _Suite) -> Iterator[Case]:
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
    for chosen in [given] if options.disable_var_expansion else _expanded(given, keys):
        variables = _resolved(chosen, keys)
        checks = tuple(_check(item, place, variables, suite.config) for item, place in assertions)
        for prompt in suite.prompts or [_implied_prompt(variables, keys)]:
            turns = _turns(prompt, variables, options, keys)
            name = f"{slug(description or 'test', 32)}-{digest(turns)[:8]}"
            yield Case(name, turns, checks, role, {}, description, threshold)


def _variables(written: object, keys: Keys, source: CaseFile) -> dict[str, Any]:
    if isinstance(written, str):
        with opened(source.locate(written, keys), source.root) as other:
            written = as_mapping(other.parsed())
    named = as_mapping(written, *keys).items()
    return {str(name): _variable(item, (*keys, str(name)), source) for name, item in named}


def _variable(value: object, keys: Keys, source: CaseFile) -> Any:
    if isinstance(value, list):
        return [_variable(item, place, source) for item, place in one_or_more(value, *keys)]
    if not (isinstance(value, str) and value.startswith("file://")):
        return json_value(value, *keys)
    if value.endswith((".js", ".cjs", ".mjs", ".ts", ".py")):
        refuse(keys, f"the computed variable {value}", _REMEDY)
    return source.text_of(value, *keys).strip()


def _expanded(variables: dict[str, Any], keys: Keys) -> Iterator[dict[str, Any]]:
    """A variable that is a list of texts makes one test for each text."""
    choices = [
        value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if prod(map(len, choices)) > limits.CASES_PER_SET:
        raise ValidationError(keys, f"its variables expand to more than {limits.CASES_PER_SET:,} cases")
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _check(written: Any, keys: Keys, variables: dict[str, Any], source: CaseFile) -> Check:
    name, fields = type_name(written, *keys), dict(written)
    if name.endswith("llm-rubric"):
        fields.pop("provider", None)
    if "value" in fields and not name.endswith(("javascript", "python")):
        fields["value"] = _render(fields["value"], variables, (*keys, "value"))
    if isinstance(fields.get("value"), list):
        fields["value"] = _variable(fields["value"], (*keys, "value"), source)
    if isinstance(fields.get("value"), float) and "contains" in name:
        fields["value"] = str(fields["value"]).removesuffix(".0")
    return read_check(fields, source, *keys)


def _implied_prompt(variables: dict[str, Any], keys: Keys) -> str:
    """For tests that come without a prompt template."""
    names = list(variables) if len(variables) == 1 else [name for name in _PROMPT_NAMES if name in variables]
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
        return read_turns(_render(messages, variables, keys), *keys)
    text = _render(template, variables, keys)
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


def _numbered(cases: Iterator[Case]) -> list[Case]:
    """promptfoo's tests have no ids, and two may ask the same."""
    seen = Counter[str]()
    numbered = []
    for case in cases:
        seen[case.id] += 1
        numbered.append(case if seen[case.id] == 1 else case.replace(id=f"{case.id}-{seen[case.id]}"))
        if len(numbered) > limits.CASES_PER_SET:
            break
    return numbered


def _render(template: Any, variables: Mapping[str, Any], keys: Keys) -> Any:
    """A text, or each text inside a list or mapping."""
    if isinstance(template, dict):
        return {str(key): _render(item, variables, (*keys, str(key))) for key, item in template.items()}
    if isinstance(template, list):
        return [_render(item, variables, (*keys, index)) for index, item in enumerate(template)]
    if not isinstance(template, str):
        return template
    is_simple = not _TAG.search(_PLACEHOLDER.sub("", json_value(template, *keys)))
    if is_simple and all(name in variables for name in _PLACEHOLDER.findall(template)):
        return _PLACEHOLDER.sub(lambda found: as_text(_as_nunjucks_prints(variables[found[1]])), template)
    return _render_with_jinja(template, variables, keys)


def _resolved(variables: Mapping[str, Any], keys: Keys) -> dict[str, Any]:
    """Fills in the variables that name others. An unknown name stays as text, and a final line break goes."""
    trimmed = {name: it.removesuffix("\n") if isinstance(it, str) else it for name, it in variables.items()}
    room = limits.TEXT_FILE_BYTES

    def filled(name: str, above: tuple[str, ...]) -> Any:
        def value_of(found: re.Match[str]) -> str:
            nonlocal room
            if found[1] not in trimmed or found[1] in (*above, name):
                return found[0]
            text = as_text(_as_nunjucks_prints(filled(found[1], (*above, name))))
            if (room := room - len(text) - _SUBSTITUTION_COST) < 0:
                raise OverflowError
            return text

        return _PLACEHOLDER.sub(value_of, it) if isinstance(it := trimmed[name], str) else it

    try:
        return {name: filled(name, ()) for name in trimmed}
    except (OverflowError, RecursionError):
        reason = "its variables name each other too often"
        raise ValidationError(keys, reason, "Write their texts out.") from None


def _render_with_jinja(template: str, variables: Mapping[str, Any], keys: Keys) -> str:
    """Nunjucks follows Jinja closely. An unknown name or filter is refused, never left blank."""
    from jinja2 import StrictUndefined

    from apex_refinery.common.template_sandbox import BoundedEnvironment, rendered

    class Undefined(StrictUndefined):
        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    environment = BoundedEnvironment(
        undefined=Undefined, finalize=_as_nunjucks_prints, keep_trailing_newline=True
    )
    environment.filters["dump"] = lambda value: as_text([value])[1:-1]
    try:
        return rendered(environment.bounded(template), variables)
    except Exception as error:  # A template is a program, and can fail in any way.
        refuse(keys, f"a template ({error})", "Give every variable a value, and use plain `{{ name }}`.")


def _as_nunjucks_prints(value: Any) -> Any:
    if value is None:
        return ""
    return as_text(value) if isinstance(value, bool | dict | list) else value
