"""Telling the formats of case file apart. To add one, write its reader and give it a row here."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    ValidationError,
    parse,
    require_known_version,
)
from apex_refinery.engine.case_formats import (
    dotnet,
    native,
    nvidia,
    promptfoo,
    promptfoo_csv,
    skill_creator,
    trigger_sets,
    vally,
    waza,
)
from apex_refinery.engine.cases.case import Entry
from apex_refinery.engine.cases.fields import first_of, one_or_more, snake_case
from apex_refinery.engine.cases.size import within_limits
from apex_refinery.engine.cases.source import CaseFile

Reader = Callable[[], list[Entry]]
# A format that one key gives away.
_BY_KEY: dict[str, Callable[[dict[str, Any], CaseFile], list[Entry]]] = {
    "stimuli": vally.read_stimuli,
    "expects": nvidia.read_steps,
    "tasks": waza.read_tasks,
    "scenarios": dotnet.read_scenarios,
}
_FOR_PEOPLE = re.compile(
    r"[_$].*|(?:skill_?)?(?:name|version|path)?|description|notes?|metadata|schema_version|title"
)
_RESULTS = ("runs", "results", "run_summary")


class _ListedCases(Fields):
    cases: list[Any] = []
    schema_version: Any = None


def reader_for(
    source: CaseFile, skill: str | None, template: str | None, may_be_other: bool
) -> Reader | None:
    """None if the file `may_be_other` than a case file, such as a fixture, and looks it."""
    if promptfoo_csv.is_csv(source):
        is_other = may_be_other and not promptfoo_csv.states_outcomes(source)
        return None if is_other else partial(promptfoo.read_tests, source, template)
    document = source.parsed()
    if not isinstance(document, dict):
        return _list_reader(parse(document, list[Any]), (), source, skill, template, may_be_other)
    if may_be_other and document.keys() & _RESULTS:
        return None
    if document.keys() & {"providers", "defaultTest"} or _is_promptfoo(document):
        return partial(promptfoo.read_config, document, source, template)
    if (key := _telling_key(document, may_be_other)) and "evals" not in document:
        return partial(_BY_KEY[key], document, source)
    if skill_creator.is_eval(document):
        return partial(skill_creator.read_evals, document, (), source, skill)
    if _is_native(document):
        require_known_version(document)
        return _list_reader(
            parse(document, _ListedCases).cases, ("cases",), source, skill, template, may_be_other
        )
    if parts := _parts(document, (), source, skill, ""):
        return lambda: within_limits(entry for read in parts for entry in read())
    if may_be_other:
        return None
    require_known_version(document)
    raise ValidationError((), "this is no known case format: expected a list, or `cases`, `evals` or `tests`")


def _is_promptfoo(document: dict[str, Any]) -> bool:
    tests = [item for item, _ in one_or_more(document.get("tests"))]
    is_other = any(map(skill_creator.is_eval, [*tests, *_list(document.get("prompts"))]))
    return bool(document.keys() & {"tests", "prompts"}) and "evals" not in document and not is_other


def _telling_key(document: dict[str, Any], may_be_other: bool) -> str | None:
    for key in filter(document.get, _BY_KEY):
        items = _list(document[key])
        if key == "scenarios" and not _has(items, "rubric", "setup") and not _has_typed_assertions(items):
            continue
        is_waza = _has(items, "inputs", "validators", "graders", "task_files") or not (
            any(map(skill_creator.is_eval, items)) or (may_be_other and "skill" not in document)
        )
        if key == "tasks" and not is_waza:
            continue
        return key
    return None


def _has_typed_assertions(items: list[Any]) -> bool:
    return any(_has(_list(it.get("assertions")), "type") for it in items if isinstance(it, dict))


def _is_native(document: dict[str, Any]) -> bool:
    return "cases" in document and not _are_evals(_list(document["cases"])) and "evals" not in document


def _are_evals(items: list[Any]) -> bool:
    if _has(items, "assert"):
        return False
    return any(skill_creator.is_eval(it) and not native.knows_all_keys(it) for it in items) or _has(
        items, "query"
    )


def _parts(
    document: dict[str, Any], keys: Keys, source: CaseFile, skill: str | None, owner: str
) -> list[Reader]:
    """A reader for each list of evals or queries. One file may have several, and may nest them once."""
    owner = first_of(document, MaybeBlank | dict[str, Any], "skill_name", "skill", default=owner)
    owner = owner if isinstance(owner, str) else ""
    sides, unread = trigger_sets.sides_in(document), []
    parts: list[Reader] = [partial(trigger_sets.read_sides, document, keys, source)] if sides else []
    for key, value in ((str(key), value) for key, value in document.items() if key not in sides):
        if key == "evals" and not isinstance(value, dict):
            parse(value, list[Any], key)
        if isinstance(value, list) and (key == "evals" or any(map(skill_creator.is_eval, value))):
            parts.append(partial(skill_creator.read_evals, value, (*keys, key), source, skill, owner))
        elif isinstance(value, dict) and not keys and (inner := _parts(value, (key,), source, skill, owner)):
            parts += inner
        elif value and not _FOR_PEOPLE.fullmatch(snake_case(key)):
            unread.append(source.note(f"the key `{key}` is not read"))
    return [*parts, lambda: [*unread]] if parts else []


def _list_reader(
    items: list[Any],
    keys: Keys,
    source: CaseFile,
    skill: str | None,
    template: str | None,
    may_be_other: bool,
) -> Reader | None:
    if _are_evals(items) and not (may_be_other and not any(map(skill_creator.is_eval, items))):
        return partial(skill_creator.read_evals, items, keys, source, skill)
    if may_be_other and not _has(items, "assert", "should_trigger"):
        return None
    if _has(items, "vars") and not _has(items, "prompt", "conversation"):
        return partial(promptfoo.read_tests, source, template)
    if _has(items, "expectations", "assertions", "expected_output") and not _has(items, "assert"):
        return partial(skill_creator.read_evals, items, keys, source, skill)
    return partial(native.read_native_cases, items, keys, source)


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _has(items: list[Any], *keys: str) -> bool:
    return any(isinstance(item, dict) and item.keys() & keys for item in items)
