"""skill-creator's `evals.json`, with the keys that other collections have added to it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apex_refinery.common.validation import (
    Keys,
    MaybeBlank,
    Scalar,
    Text,
    ValidationError,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.case_formats import expectations, nvidia, trigger_sets
from apex_refinery.engine.case_formats.agent_setup import read_setup
from apex_refinery.engine.case_formats.common_checks import rubric
from apex_refinery.engine.case_formats.native import read_turns
from apex_refinery.engine.cases.case import Case, Check, Entry, Message, trigger_check, user_turn
from apex_refinery.engine.cases.fields import as_mapping, first_key, first_of, one_or_more, snake_case
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import as_text

PROMPTS = (
    "prompt",
    "question",
    "query",
    "input",
    "user_prompt",
    "user_message",
    "user_input",
    "task",
    "request",
)
_CONVERSATIONS = ("messages", "turns", "conversation")
_OUTCOMES = (
    "expected_output",
    "ground_truth",
    "expected",
    "expected_outcome",
    "expected_result",
    "expected_answer",
)
_FILES = ("files", "input_files", "fixtures")
_LIMITS = ("max_turns", "timeout_seconds", "allowed_tools")
# For people, or for picking cases.
_LABELS = re.compile(
    r"[_$].*|id|slug|title|(?:eval_|test_|skill_)?name|skills?|description|summary|purpose|intent|tags?|labels?|"
    r"category|type|kind|group|difficulty|priority|notes?|comments?|reason|rationale|why|trap|source|metadata|"
    r"confidence|version|author|eval_id"
)
_STATES_AN_OUTCOME = re.compile(r"(?:expect(?:ed|s)?|must|should|required?|forbidden)(?:_.*)?")
_BEARS_ON_A_GRADE = re.compile(
    r"assert|check|criteri|rubric|grade|grading|valid|verif|threshold|score|judge|setup|fixture|mock|"
    r"expect|contain|match|forbid|history|follow_?up|system_prompt|^m(?:ax|in)_"
)


def is_eval(written: object) -> bool:
    """Whether a list's item asks something, and says in one of these dialects what it expects."""
    fields = {snake_case(key): it for key, it in written.items()} if isinstance(written, dict) else {}
    return not fields.keys().isdisjoint((*PROMPTS, *_CONVERSATIONS)) and (
        any(key in (*_OUTCOMES, *nvidia.MARKS) or expectations.holds_expectations(key) for key in fields)
        or any(map(trigger_sets.FLAG.fullmatch, fields))
    )


def read_evals(
    evals: object, keys: Keys, source: CaseFile, skill: str | None, owner: str = ""
) -> list[Entry]:
    """With `skill`, only the evals meant for it: a plugin's file may hold those of several.

    `owner` is the skill that the file as a whole names.
    """
    folder = source.path.absolute().parent.parent
    own = {name.rpartition(":")[2] for name in (skill or owner, folder.name) if name}

    def read(written: object, place: Keys) -> list[Entry]:
        with under(*place):
            fields = {snake_case(key): value for key, value in as_mapping(written).items()}
            named = first_of(fields, MaybeBlank, "skill_name", "skill", default=owner)
            if skill is not None and not _is_for(named, skill, folder):
                return []
            number = int(place[-1]) + 1 if len(place) > len(keys) else 1
            return list(_entries(fields, number, source, own, is_bare_list=not keys))

    return source.each_case(one_or_more(evals, *keys), read, "eval")


def _is_for(named: str, skill: str, folder: Path) -> bool:
    """Beside a skill, all evals are its own. In a plugin, all but those that name another skill."""
    name = named.rpartition(":")[2]
    return name in ("", skill.rpartition(":")[2]) or not (folder / "skills" / name).is_dir()


def _entries(
    fields: dict[str, Any], number: int, source: CaseFile, own: set[str], is_bare_list: bool
) -> Iterator[Entry]:
    """Each step removes the keys that it reads, so that those which remain can be accounted for."""
    label = first_of(fields, Scalar, "id", "name", "eval_name", default=number)
    is_query, is_nvidia = "query" in fields, not fields.keys().isdisjoint(nvidia.MARKS)
    should_trigger = trigger_sets.take_flag(fields)
    turns = _take_turns(fields)
    outcome_key = first_key(fields, *_OUTCOMES)
    outcome = as_text(fields.pop(outcome_key, None) or "").strip()
    checks = list(expectations.take_checks(fields, source, phrases_are_exact=is_bare_list))
    checks += _take_other_outcomes(fields, source)
    # For skill-creator, `expected_output` only describes what the expectations then test.
    if outcome and (is_nvidia or outcome_key != "expected_output" or not checks):
        checks.append(rubric(f"The answer fits this description: {outcome}"))
    skill_check = nvidia.take_skill_check(fields, source, own)
    if should_trigger is not None:
        checks.append(trigger_check(should_trigger))
    if skill_check and (should_trigger is None or skill_check.value):
        checks.append(skill_check)
    files = _take_files(fields, source)
    if is_nvidia:
        files = nvidia.staged_input(files, turns[-1].content, source)
    agent, _ = read_setup({key: fields.pop(key, None) for key in _LIMITS}, source)
    notes = [source.note(f"the key `{key}` is not read") for key in _unread(fields)]
    if is_query and should_trigger is not None and len(checks) == 1 and not (files or agent):
        yield trigger_sets.trigger_case(turns[-1].content, should_trigger)
    else:
        yield Case(f"eval-{label}", turns, tuple(checks), files=files or {}, description=outcome, agent=agent)
    yield from notes


def _take_turns(fields: dict[str, Any]) -> tuple[Message, ...]:
    key = first_key(fields, *PROMPTS, *_CONVERSATIONS)
    written = fields.pop(key, None)
    if key in _CONVERSATIONS:
        return read_turns(written, key)
    if isinstance(written, dict) and written.keys() & {"query", "prompt"}:
        written = first_of(written, Text, "query", "prompt", at=(key,))
    parts = [parse(written, Text, key)]
    # What is given beside the prompt is part of the request.
    for name in ("context", "input"):
        if fields.get(name):
            parts.append(f"{name.capitalize()}:\n{as_text(fields.pop(name))}")
    return user_turn("\n\n".join(parts))


def _take_files(fields: dict[str, Any], source: CaseFile) -> dict[str, bytes] | None:
    key = first_key(fields, *_FILES)
    written = fields.pop(key, None)
    return (
        None
        if written is None
        else source.files(written, key, also_under=source.path.parent.absolute().parent)
    )


def _take_other_outcomes(fields: dict[str, Any], source: CaseFile) -> Iterator[Check]:
    """A key such as `expected_workflow` says in its name what a judge should look for."""
    yield from nvidia.take_file_checks(fields, source)
    for key in [
        key for key in fields if _STATES_AN_OUTCOME.fullmatch(key) and not key.endswith(("skill", "skills"))
    ]:
        if _is_set(fields[key]) and not _names_a_solution(fields[key]):
            yield rubric(f"{key.replace('_', ' ').capitalize()}: {as_text(fields.pop(key))}")


def _unread(fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        if key in ("skip", "disabled", "enabled") and bool(value) != (key == "enabled"):
            raise ValidationError((key,), "the case is switched off", "Remove the key to run it.", True)
        if not _is_set(value) or _LABELS.fullmatch(key):
            continue
        if _BEARS_ON_A_GRADE.search(key) and not _names_a_solution(value):
            refuse((key,), f"`{key}`", "Say it in `expectations`, or write the case in cases.yaml.")
        yield key


def _is_set(value: object) -> bool:
    return value not in (None, "", [], {})


def _names_a_solution(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"evals/\S+", value) is not None
