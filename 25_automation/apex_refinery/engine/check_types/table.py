"""Every check type by name, and the questions that other code asks about checks."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.tables import LazyTable
from apex_refinery.common.validation import ValidationError, parse, refuse, under
from apex_refinery.engine.cases.case import Case, Check
from apex_refinery.engine.cases.fields import read_selector, refuse_other_keys, type_name
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.interface import CheckInput, CheckType, Ruling
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.trial import CheckOutcome

_HERE = "apex_refinery.engine.check_types"
CHECK_TYPES: LazyTable[type[CheckType]] = LazyTable(
    {
        "equals": f"{_HERE}.text:Equals",
        "contains": f"{_HERE}.text:Contains",
        "icontains": f"{_HERE}.text:Contains",
        "contains-any": f"{_HERE}.text:ContainsAny",
        "contains-all": f"{_HERE}.text:ContainsAll",
        "icontains-any": f"{_HERE}.text:ContainsAny",
        "icontains-all": f"{_HERE}.text:ContainsAll",
        "starts-with": f"{_HERE}.text:StartsWith",
        "regex": f"{_HERE}.text:MatchesRegex",
        "same-artifact": f"{_HERE}.text:SameArtifact",
        "is-json": f"{_HERE}.text:IsJson",
        "json-schema": f"{_HERE}.text:FitsSchema",
        "file-exists": f"{_HERE}.behaviour:FileExists",
        "command": f"{_HERE}.behaviour:CommandPasses",
        "cost": f"{_HERE}.behaviour:CostLimit",
        "latency": f"{_HERE}.behaviour:LatencyLimit",
        "skill-used": f"{_HERE}.behaviour:SkillUsed",
        "tool-used": f"{_HERE}.behaviour:ToolUsed",
        "tool-order": f"{_HERE}.behaviour:ToolOrder",
        "llm-rubric": f"{_HERE}.text:MeetsRubric",
        "similar": f"{_HERE}.text:MeansTheSame",
        "contains-json": f"{_HERE}.text:ContainsJson",
        "word-count": f"{_HERE}.text:WordCount",
        "tokens": f"{_HERE}.behaviour:TokenLimit",
        "javascript": f"{_HERE}.scripts:JavaScriptAssertion",
        "python": f"{_HERE}.scripts:PythonAssertion",
        "exits": f"{_HERE}.scripts:CommandExits",
        "file-matches": f"{_HERE}.activity:FileMatches",
        "tool-matches": f"{_HERE}.activity:ToolMatches",
        "tool-sequence": f"{_HERE}.activity:ToolSequence",
        "skill-sequence": f"{_HERE}.activity:SkillSequence",
        "trace-regex": f"{_HERE}.activity:TraceRegex",
        "mock-calls-regex": f"{_HERE}.activity:MockCallsRegex",
        "file-names-regex": f"{_HERE}.activity:FileNamesRegex",
        "hangman": f"{_HERE}.games.checks:Hangman",
        "anagram": f"{_HERE}.games.checks:Anagram",
        "twenty-questions": f"{_HERE}.games.checks:TwentyQuestions",
    }
)
_SCRIPTS = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb")


class _UnknownType(CheckType):
    """A case that a newer Apex stored can still be listed. An experiment refuses it."""

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        raise InfrastructureError(f"the check type `{check.name}` is unknown")


def type_named(name: str) -> CheckType:
    """With or without `not-`."""
    name = name.removeprefix("not-")
    return CHECK_TYPES[name]() if name in CHECK_TYPES else _UnknownType()


def type_of(check: Check) -> CheckType:
    return type_named(check.type)


def read_check(written: Any, source: CaseFile, *keys: str | int) -> Check:
    with under(*keys):
        name = type_name(written)
        if name.removeprefix("not-") not in CHECK_TYPES:
            refuse(("type",), f"the check type `{name}`", f"Use one of: {', '.join(CHECK_TYPES)}.")
        kind = type_named(name)
        remedy = "Remove it, or use a `command` check."
        refuse_other_keys(written, kind.fields.__struct_encode_fields__, remedy, f" on a `{name}` check")
        value = written.get("value")
        if isinstance(value, str) and value.startswith("file://") and not kind.loads_own_files:
            written = {**written, "value": _value_in_file(value, source)}
        check = kind.parse(parse(written, kind.fields), source)
        if written.get("select") is not None:
            check = check.replace(select=read_selector(written["select"], "select"))
        if "over" not in written:
            return check
        if check.select or not kind.reads_text:
            reason = "it suits only a check on text that has no `select`"
            raise ValidationError(("over",), reason, "Remove it.")
        over = parse(written["over"], Literal["conversation", "replies"], "over")
        return check.replace(options={**check.options, "over": over})


def _value_in_file(url: str, source: CaseFile) -> Any:
    if url.removeprefix("file://").split(":")[0].endswith(_SCRIPTS):
        refuse(("value",), f"the computed value {url}", "Use a `javascript`, `python` or `command` check.")
    text = source.text_of(url, "value")
    try:
        return yaml_io.load_as_spelled(text) if url.endswith((".json", ".yaml", ".yml")) else text.strip()
    except Unreadable as error:
        raise ValidationError(("value",), f"{url}: {error}") from None


def is_trigger(check: Check) -> bool:
    """Whether it checks that the subject is picked. A check on skills that names none means the subject."""
    return check.value is None and type_of(check).ability == "skills"


def should_trigger(case: Case) -> bool | None:
    """None if the case does not say."""
    return next((not check.negated for check in case.checks if is_trigger(check)), None)


ANSWERS_AT_ALL = Check("regex", r"\S")


def as_smoke_test(case: Case) -> Case:
    """A case with no check can still show that the subject gives an answer. That is never evidence."""
    return case if case.checks else case.replace(checks=(ANSWERS_AT_ALL,))


def why_not_gradable(case: Case) -> str | None:
    """What keeps a case from being graded, whatever the runner."""
    if not any(check.weight for check in case.checks):
        return "it has no check that counts, so it could never fail"
    return None


def rubrics_of(case: Case) -> list[str]:
    return [rubric for check in case.checks if (rubric := type_of(check).rubric(check)) is not None]


def types_in(cases: Iterable[Case]) -> list[CheckType]:
    return list(map(type_named, sorted({check.type for case in cases for check in case.checks})))


def local_data(cases: Iterable[Case]) -> dict[str, Mapping[str, str | int]]:
    return {name: identity for kind in types_in(cases) for name, identity in kind.local_data().items()}


def advice_on(outcomes: Iterable[CheckOutcome]) -> list[str]:
    """What a report should say of these outcomes, beyond their score."""
    advice = (type_named(it.check.partition(":")[0]).advice(it.detail) for it in outcomes if not it.passed)
    return list(dict.fromkeys(filter(None, advice)))
