"""Vally's `eval.yaml`, which .NET's skills have moved to: `stimuli`, with graders and a rubric."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import Any

from apex_refinery.common.text import slug
from apex_refinery.common.validation import Fields, Keys, Scalar, Text, Texts, parse, refuse, under
from apex_refinery.engine.case_formats.agent_setup import read_setup, scaffold_of
from apex_refinery.engine.case_formats.common_checks import (
    ANY_TOOL,
    has_output,
    literal,
    make_check,
    rubric,
    seconds,
    sharing,
    shell,
    tools_used,
)
from apex_refinery.engine.cases.case import Case, Check, Entry, trigger_check, user_turn
from apex_refinery.engine.cases.fields import as_mapping, first_of, one_or_more, refuse_other_keys
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import digest

_REMEDY = "Remove it, or say it in `rubric`."


class _EnvironmentFields(Fields):
    files: list[Any] = []
    commands: Texts = Texts()
    skills: Any = None


class _ConstraintFields(Fields):
    max_turns: Any = None
    max_tokens: Any = None
    max_duration: Any = None
    expect_tools: Texts = Texts()
    reject_tools: Texts = Texts()
    expect_skills: Texts = Texts()
    reject_skills: Texts = Texts()


class _StimulusFields(Fields):
    prompt: Text
    name: Scalar = Scalar("")
    environment: _EnvironmentFields = _EnvironmentFields()
    constraints: _ConstraintFields = _ConstraintFields()
    graders: list[Any] = []
    rubric: Texts = Texts()
    expect_activation: bool | None = None
    description: Any = None
    tags: Any = None
    # These show that the graders can be passed. No trial is graded against them.
    golden_trajectory: Any = None
    golden_patch: Any = None


class _VallyGraderFields(Fields):
    type: Text
    name: Any = None
    weight: Any = None
    config: dict[str, Any] = {}


def read_stimuli(document: dict[str, Any], source: CaseFile) -> list[Entry]:
    shared = first_of(document, _EnvironmentFields, "environment", default=_EnvironmentFields())
    timeout = first_of(document, dict[str, Any], "defaults", "config", default={}).get("timeout")

    def read(written: object, keys: Keys) -> list[Entry]:
        with under(*keys):
            return [_stimulus(parse(written, _StimulusFields), shared, timeout, source)]

    entries = source.each_case(one_or_more(document["stimuli"], "stimuli"), read, "stimulus")
    note = source.note("`scoring` is not read: a trial passes when every grader does")
    return [*entries, note] if document.get("scoring") else entries


def _stimulus(fields: _StimulusFields, shared: _EnvironmentFields, timeout: object, source: CaseFile) -> Case:
    checks, limits = [], fields.constraints
    for index, written in enumerate(fields.graders):
        with under("graders", index):
            grader = parse(written, _VallyGraderFields)
            with under("config"):
                config = dict(grader.config)
                checks += sharing(list(_checks(grader.type, config, source)), grader.weight)
                refuse_other_keys(
                    [key for key, it in config.items() if it], (), _REMEDY, f" on a `{grader.type}` grader"
                )
    checks += map(rubric, fields.rubric)
    checks += tools_used(source, limits.expect_tools) + tools_used(source, limits.reject_tools, negated=True)
    checks += _skills(limits.expect_skills, limits.reject_skills, source)
    if limits.max_tokens:
        checks.append(make_check(source, "tokens", limits.max_tokens))
    if fields.expect_activation is not None:
        checks.append(trigger_check(fields.expect_activation))
    timeout = limits.max_duration or timeout
    stated = {"max_turns": limits.max_turns, "timeout_seconds": timeout and seconds(timeout, "timeout")}
    agent = read_setup(stated, source)[0] | scaffold_of([*shared.commands, *fields.environment.commands])
    files = source.files([*shared.files, *fields.environment.files], "environment", "files")
    files.pop(source.path.name, None)
    turns = user_turn(fields.prompt)
    name = f"{slug(fields.name or 'stimulus', 32)}-{digest(turns)[:8]}"
    return Case(name, turns, tuple(checks), files=files, description=str(fields.name), agent=agent)


def _checks(name: str, config: dict[str, Any], source: CaseFile) -> Iterator[Check]:
    """It removes from `config` each key that it reads."""
    kind, take = name.replace("-not-", "-"), partial(_take, config)
    negated = ("-not-" in name) != parse(take("negate", False), bool, "negate")
    over = {"over": "replies"} if kind.startswith("transcript-") else {}
    if kind in ("output-contains", "transcript-contains"):
        contains = "contains" if take("case_sensitive") else "icontains"
        yield make_check(source, contains, take("substring"), negated).replace(options=over)
    elif kind in ("output-matches", "transcript-matches"):
        yield make_check(source, "regex", take("pattern"), negated).replace(options=over)
    elif kind in ("file-exists", "file-contains", "file-matches"):
        pattern = literal(take("value")) if kind == "file-contains" else take("pattern")
        yield make_check(source, "file-matches", take("path"), negated, pattern=pattern)
    else:
        config["negate"] = negated
        yield from _checks_on_the_run(name, config, source)


def _checks_on_the_run(kind: str, config: dict[str, Any], source: CaseFile) -> Iterator[Check]:
    take = partial(_take, config)
    if kind in ("completed", "exit-success"):
        yield has_output()
    elif kind == "skill-invocation":
        yield from _skills(take("required"), take("disallowed"), source)
    elif kind == "tool-calls":
        yield from (_call(it, False, source) for it, _ in one_or_more(take("required")))
        yield from (_call(it, True, source) for it, _ in one_or_more(take("disallowed")))
    elif kind == "tool-call-count":
        tools = "|".join(parse(take("tools", [ANY_TOOL]), Texts, "tools"))
        yield make_check(source, "tool-matches", tools, min=0, max=take("max"))
    elif kind == "token-budget":
        yield make_check(source, "tokens", take("max"))
    elif kind == "wall-time":
        yield make_check(source, "latency", seconds(take("max"), "max") * 1000)
    elif kind == "run-command":
        yield _command(config, source)
    elif kind == "prompt":  # It rules on the stimulus's rubric, with the experiment's judge.
        guidance = take("prompt")
        config.clear()
        yield from [rubric(guidance)] if guidance else []
    else:
        refuse((), f"the grader type `{kind}`", _REMEDY)


def _take(config: dict[str, Any], key: str, default: object = None) -> Any:
    return config.pop(key, default)


def _skills(required: object, disallowed: object, source: CaseFile) -> Iterator[Check]:
    for names, negated in ((required, False), (disallowed, True)):
        if names in (["*"], ("*",)) and negated:
            yield trigger_check(False)
        elif names:
            yield make_check(source, "skill-used", names, negated)


def _call(written: object, negated: bool, source: CaseFile) -> Check:
    call = {"name": written} if isinstance(written, str) else as_mapping(written)
    refuse_other_keys(call, ("name", "command", "path", "pattern", "min_count"), _REMEDY, " on a tool call")
    inputs = [call[key] for key in ("command", "path", "pattern") if key in call]
    return make_check(
        source, "tool-matches", call.get("name"), negated, input_match=inputs, min=call.get("min_count")
    )


def _command(config: dict[str, Any], source: CaseFile) -> Check:
    def texts(key: str) -> list[str]:
        return list(parse(config.pop(key, []), Texts, key))

    line = parse(config.pop("command", None), Text, "command")
    return shell(
        source,
        shlex.join([line, *texts("args")]) if "args" in config else line,
        code=config.pop("expected_exit_code", 0),
        stdout=[*map(literal, texts("stdout_contains")), *texts("stdout_matches")],
        stderr=[*map(literal, texts("stderr_contains"))],
        timeout=seconds(config.pop("timeout", 30), "timeout"),
    )
