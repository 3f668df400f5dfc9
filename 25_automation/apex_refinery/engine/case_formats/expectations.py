"""The many ways in which an `evals.json` says what it expects, as checks."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from apex_refinery.common.validation import Keys, MaybeBlank, Number, Scalar, Text, parse, refuse, under
from apex_refinery.engine.case_formats.common_checks import literal, make_check, rubric, tools_used
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import first_of, one_or_more, snake_case
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import CHECK_TYPES, read_check
from apex_refinery.engine.values import as_text

_PROSE = (
    "text",
    "assertion",
    "description",
    "check",
    "criterion",
    "criteria",
    "statement",
    "expectation",
    "name",
)
_LABELS = (
    *_PROSE,
    "id",
    "type",
    "weight",
    "category",
    "kind",
    "label",
    "note",
    "notes",
    "severity",
    "critical",
)
_VALUES = ("value", "values", "pattern", "phrase", "substring", "needle", "path", "expected", "keywords")
_TYPES = {
    **dict.fromkeys(("contains-phrase", "contains-text", "contains-string", "output-contains"), "contains"),
    **dict.fromkeys(
        ("contains-pattern", "matches", "matches-regex", "regex-match", "output-matches"), "regex"
    ),
    **dict.fromkeys(("llm", "llm-judge", "judge", "rubric", "semantic", "qualitative"), "llm-rubric"),
}
_NEGATION = re.compile(r"(?:^|-)(?:does-not|must-not|not)(?=-)")
# A longer item of `must_have` is a description, and not the very words.
_MOST_WORDS_IN_A_PHRASE = 3
_QUOTED = r"""(?:'[^']+'|"[^"]+")"""

Reader = Callable[[Any, CaseFile], Check]


def _expectation(written: Any, source: CaseFile) -> Check:
    if isinstance(parse(written, Text | dict[str, Any]), str):
        return rubric(written)
    check_keys = {key: value for key, value in written.items() if key not in _LABELS}
    weight = first_of(written, Number, "weight", default=1)
    if not check_keys:
        return rubric(first_of(written, Text, *_PROSE)).replace(weight=weight)
    stated = snake_case(first_of(written, MaybeBlank, "type", "kind", default="")).replace("_", "-")
    name = _NEGATION.sub("", stated).strip("-")
    prefix = "not-" if name != stated else ""
    name = _TYPES.get(name, "contains" if name == "contain" else name)
    if len(check_keys) == 1 and next(iter(check_keys)) in _VALUES:
        check_keys = {"value": check_keys.popitem()[1]}
    if name not in CHECK_TYPES and written.keys() & _PROSE[:-1]:
        # It says in words what it wants, so a judge can rule on it, with all of its details.
        details = {key: it for key, it in written.items() if key == "type" or key not in _LABELS}
        return rubric(f"{first_of(written, Text, *_PROSE)} (In detail: {as_text(details)})").replace(
            weight=weight
        )
    if not name:
        refuse((), f"an expectation with `{next(iter(check_keys))}`", "Say it all in `text`.")
    if name == "contains" and isinstance(check_keys.get("value"), list):
        name = "contains-any" if prefix else "contains-all"
    if name == "contains" and isinstance(check_keys.get("case_sensitive"), bool):
        name = name if check_keys.pop("case_sensitive") else "icontains"
    return read_check({"type": prefix + name, "weight": written.get("weight"), **check_keys}, source)


def _opposite(check: Check) -> Check:
    if check.type == "llm-rubric":
        return check.replace(value=f"The answer does not do, say or show this: {check.value}")
    return check.replace(negated=not check.negated)


def _phrase(written: Any, source: CaseFile) -> Check:
    return make_check(source, "icontains", written)


def _phrase_or_description(written: Any, source: CaseFile) -> Check:
    if isinstance(written, dict) or len(parse(written, Scalar).split()) > _MOST_WORDS_IN_A_PHRASE:
        return _expectation(written, source)
    return _phrase(written, source)


def _tool(written: Any, source: CaseFile) -> Check:
    return tools_used(source, [parse(written, Text)])[0]


def _pattern(written: Any, source: CaseFile) -> Check:
    return make_check(source, "regex", written)


def _unwanted(read: Reader) -> Reader:
    return lambda written, source: _opposite(read(written, source))


_NOT = "(?:must_not|should_not|not|does_not)"
_TEXTS = "(?:keywords|strings|phrases|terms|substrings)"
# The checks keep this order, which a set's hash depends on.
_LISTS: dict[str, Reader] = {
    "expectations": _expectation,
    "assertions": _expectation,
    "expected_behaviou?rs?|(?:success_|acceptance_|pass_|grading_|evaluation_)?criteria|rubrics?|checks|"
    "checklist|must|should|(?:must|should)_do": _expectation,
    f"{_NOT}(?:_do)?|anti_?patterns|anti_expectations|negative_(?:assertions|expectations)|red_flags|"
    "(?:forbidden|unexpected|prohibited)(?:_behaviou?rs?)?": _unwanted(_expectation),
    "fail(?:ure)?_(?:conditions|criteria|if)": _unwanted(_expectation),
    "(?:must|should)_(?:have|include|mention)": _phrase_or_description,
    f"{_NOT}_(?:have|include|mention)|must_avoid": _unwanted(_phrase_or_description),
    f"(?:must_|should_|expected_|output_|expected_output_)?contains?|(?:expected|required)_{_TEXTS}": _phrase,
    f"(?:expected_|output_)?{_NOT}_contains?|forbidden_{_TEXTS}": _unwanted(_phrase),
    "(?:must|should)_match": _pattern,
    f"{_NOT}_match": _unwanted(_pattern),
    "(?:expect|expected|required)_tools": _tool,
    "(?:reject|forbidden)_tools": _unwanted(_tool),
}


def holds_expectations(key: str) -> bool:
    return any(re.fullmatch(pattern, key) for pattern in _LISTS)


def take_checks(fields: dict[str, Any], source: CaseFile, phrases_are_exact: bool) -> Iterator[Check]:
    """The checks in every list of expectations. Those keys are removed."""
    for pattern, read in _LISTS.items():
        for key in [key for key in fields if re.fullmatch(pattern, key)]:
            for item, keys in _items(fields.pop(key), key):
                with under(*keys):
                    exact = phrases_are_exact and key == "assertions" and isinstance(item, str)
                    yield (_fixed_phrase(item, source) if exact else None) or read(item, source)


def _items(value: object, key: str) -> list[tuple[Any, Keys]]:
    """A mapping that is not one expectation names several."""
    if isinstance(value, dict) and not value.keys() & _LABELS:
        return [(f"{name}: {as_text(item)}", (key, name)) for name, item in value.items()]
    return [] if value == "" else one_or_more(value, key)


def _fixed_phrase(text: str, source: CaseFile) -> Check | None:
    """The phrases that AWS's skill-eval grades without a model. They ignore case."""
    quoted = [it[1:-1] for it in re.findall(_QUOTED, text)]
    if re.fullmatch(rf"contains {_QUOTED}(?: or contains {_QUOTED})*", text):
        return make_check(source, "icontains-any", quoted)
    if re.fullmatch(rf"does not contain {_QUOTED}", text):
        return make_check(source, "icontains", quoted[0], negated=True)
    if re.fullmatch(rf"(?:starts|ends) with {_QUOTED}", text):
        pattern = rf"^\s*{literal(quoted[0])}" if text.startswith("starts") else rf"{literal(quoted[0])}\s*$"
        return make_check(source, "regex", pattern, flags="i")
    if lines := re.fullmatch(r"has at least ([1-9]\d{0,3}) lines?", text):
        return make_check(source, "regex", rf"^(?:[^\n]*\n){{{int(lines[1]) - 1}}}[^]")
    if regex := re.fullmatch(r"matches (?:regex|pattern) /(.+)/", text):
        return make_check(source, "regex", regex[1])
    return Check("is-json") if text.lower() in ("is valid json", "output is valid json") else None
