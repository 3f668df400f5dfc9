"""skill-creator's `evals.json`, and trigger sets."""

from pathlib import Path
from typing import Any

from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    Number,
    Scalar,
    Text,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.cases.case import Case, Check, trigger_check, user_turn
from apex_refinery.engine.cases.fields import first_of, one_or_more
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import read_check
from apex_refinery.engine.values import digest

_PROSE = ("text", "assertion", "description", "check", "name")
_LABELS = (*_PROSE, "id", "type", "weight", "category")


class _EvalFields(Fields, forbid_unknown_fields=False):
    prompt: Text
    expected_output: MaybeBlank = ""
    expectations: list[Text | dict[str, Any]] = []
    assertions: list[Text | dict[str, Any]] = []
    should_trigger: bool | None = None
    files: Any = None


class _QueryFields(Fields, forbid_unknown_fields=False):
    should_trigger: bool
    query: Text | dict[str, Any]


def read_evals(
    evals: list[Any], keys: Keys, source: CaseFile, skill: str | None, owner: str = ""
) -> list[Case]:
    """With `skill`, only the evals meant for it: a plugin's file may hold those of several.

    `owner` is the skill that the file as a whole names.
    """
    cases, folder = [], source.path.absolute().parent.parent
    for index, written in enumerate(evals):
        with under(*keys, index):
            named = first_of(written, MaybeBlank, "skill_name", "skill", default=owner)
            if skill is None or _is_for(named, skill, folder):
                cases.append(_eval(written, index + 1, source, folder))
    return cases


def _is_for(named: str, skill: str, folder: Path) -> bool:
    """Beside a skill, all evals are its own. In a plugin, all but those that name another skill."""
    name = named.rpartition(":")[2]
    return name in ("", skill.rpartition(":")[2]) or not (folder / "skills" / name).is_dir()


def _eval(written: object, number: int, source: CaseFile, folder: Path) -> Case:
    fields = parse(written, _EvalFields)
    expected = fields.expected_output.strip()
    listed = [
        *one_or_more(fields.expectations, "expectations"),
        *one_or_more(fields.assertions, "assertions"),
    ]
    checks = [_expectation(item, keys, source) for item, keys in listed]
    if expected and not checks:
        checks.append(Check("llm-rubric", f"The answer fits this description: {expected}"))
    if fields.should_trigger is not None:
        checks.append(trigger_check(fields.should_trigger))
    label = first_of(written, Scalar, "id", "name", "eval_name", default=number)
    return Case(
        id=f"eval-{label}",
        turns=user_turn(fields.prompt),
        checks=tuple(checks),
        files=source.files(fields.files, "files", also_under=folder),
        description=expected,
    )


def _expectation(written: str | dict[str, Any], keys: Keys, source: CaseFile) -> Check:
    if isinstance(written, str):
        return Check("llm-rubric", written)
    with under(*keys):
        check_keys = {key: value for key, value in written.items() if key not in _LABELS}
        if not check_keys:
            rubric = first_of(written, Text, *_PROSE)
            return Check("llm-rubric", rubric, weight=first_of(written, Number, "weight", default=1))
        if not (name := first_of(written, MaybeBlank, "type", default="")):
            refuse((), f"an expectation with `{next(iter(check_keys))}`", "Say it all in `text`.")
        if list(check_keys) in (["pattern"], ["values"], ["path"]):
            check_keys = {"value": check_keys.popitem()[1]}
        return read_check(
            {"type": name.replace("_", "-"), "weight": written.get("weight"), **check_keys}, source
        )


def read_queries(queries: list[Any], keys: Keys) -> list[Case]:
    """A list in which each query says whether it should trigger the skill."""
    cases = []
    for written, place in one_or_more(queries, *keys):
        fields = parse(written, _QueryFields, *place)
        cases.append(_trigger(fields.query, (*place, "query"), fields.should_trigger))
    return cases


def read_routing(document: dict[str, Any]) -> list[Case]:
    """One list of the queries that should trigger the skill, and one of those that should not."""
    return [
        _trigger(query, (key, index), key == "should_trigger")
        for key in ("should_trigger", "should_not_trigger")
        for index, query in enumerate(first_of(document, list[Text | dict[str, Any]], key))
    ]


def _trigger(query: object, keys: Keys, should_trigger: bool) -> Case:
    turns = user_turn(query if isinstance(query, str) else first_of(query, Text, "query", "prompt", at=keys))
    checks = (trigger_check(should_trigger),)
    return Case(f"trigger-{digest(turns)[:8]}", turns, checks, "normal" if should_trigger else "boundary")
