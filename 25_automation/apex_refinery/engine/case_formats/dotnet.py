"""The `eval.yaml` of .NET's skill validator: `scenarios`, with assertions and a rubric."""

from pathlib import Path
from typing import Any

from apex_refinery.common.text import slug
from apex_refinery.common.validation import (
    Count,
    Fields,
    Keys,
    MaybeBlank,
    Positive,
    Scalar,
    Text,
    Texts,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.case_formats.agent_setup import scaffold_of
from apex_refinery.engine.case_formats.common_checks import (
    has_output,
    literal,
    make_check,
    rubric,
    shell,
    tools_used,
)
from apex_refinery.engine.cases.case import Case, Check, Entry, trigger_check, user_turn
from apex_refinery.engine.cases.fields import one_or_more
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import digest


class _SetupFields(Fields):
    copy_test_files: bool = False
    files: Any = None
    commands: Texts = Texts()
    additional_required_skills: Texts = Texts()
    additional_required_agents: Texts = Texts()


class _ScenarioFields(Fields):
    prompt: Text
    name: Scalar = Scalar("")
    description: Any = None
    tags: Any = None
    setup: _SetupFields = _SetupFields()
    assertions: list[Any] = []
    rubric: Texts = Texts()
    timeout: Positive | None = None
    expect_tools: Texts = Texts()
    reject_tools: Texts = Texts()
    max_turns: Positive | None = None
    max_tokens: Positive | None = None
    expect_activation: bool | None = None


class _AssertionFields(Fields):
    type: Text
    path: Text | None = None
    value: Scalar | None = None
    pattern: Scalar | None = None
    command_to_run: Text | None = None
    command_arguments: MaybeBlank = ""
    expected_exit_code: Count | None = None
    expected_std_output_contains: Texts = Texts()
    expected_std_error_contains: Texts = Texts()
    expected_std_output_matches: Texts = Texts()
    expected_std_error_matches: Texts = Texts()
    command_timeout: Positive = 300


def read_scenarios(document: dict[str, Any], source: CaseFile) -> list[Entry]:
    def read(written: object, keys: Keys) -> list[Entry]:
        with under(*keys):
            return _scenario(parse(written, _ScenarioFields), source)

    return source.each_case(one_or_more(document["scenarios"], "scenarios"), read, "scenario")


def _scenario(fields: _ScenarioFields, source: CaseFile) -> list[Entry]:
    checks = []
    for index, written in enumerate(fields.assertions):
        with under("assertions", index):
            checks.append(_assertion(parse(written, _AssertionFields), source))
    checks += map(rubric, fields.rubric)
    checks += tools_used(source, fields.expect_tools) + tools_used(source, fields.reject_tools, negated=True)
    if fields.max_tokens:
        checks.append(make_check(source, "tokens", fields.max_tokens))
    if fields.expect_activation is not None:
        checks.append(trigger_check(fields.expect_activation))
    setup, files = fields.setup, {}
    if setup.copy_test_files:
        files = source.copied(source.path.parent, "", ("setup",), lambda name: name != source.path.name)
    files |= source.files(setup.files, "setup", "files", also_under=_skill_folder(source))
    limits = {"timeout_seconds": fields.timeout, "max_turns": fields.max_turns}
    agent = {key: value for key, value in limits.items() if value} | scaffold_of(setup.commands)
    turns = user_turn(fields.prompt)
    name = f"{slug(fields.name or 'scenario', 32)}-{digest(turns)[:8]}"
    case = Case(name, turns, tuple(checks), files=files, description=str(fields.name), agent=agent)
    if setup.additional_required_skills or setup.additional_required_agents:
        return [
            case,
            source.note("a scenario needs other skills or agents: give the runner `neighbours: true`"),
        ]
    return [case]


def _skill_folder(source: CaseFile) -> Path:
    """For `tests/PLUGIN/SKILL/eval.yaml`. A file's `source` is a path from the skill's folder."""
    folder = source.path.absolute().parent
    return folder.parent.parent.parent / "plugins" / folder.parent.name / "skills" / folder.name


def _assertion(fields: _AssertionFields, source: CaseFile) -> Check:
    kind, negated = fields.type.replace("_not_", "_"), "_not_" in fields.type
    if kind == "exit_success":
        return has_output()
    if kind == "output_contains":
        return make_check(source, "icontains", fields.value, negated)
    if kind == "output_matches":
        return make_check(source, "regex", fields.pattern, negated, flags="i")
    if kind == "file_exists":
        return make_check(source, "file-matches", fields.path, negated)
    if kind == "file_contains":
        return make_check(source, "file-matches", fields.path, negated, pattern=literal(fields.value))
    if kind != "run_command_and_assert":
        refuse(("type",), f"the assertion type `{fields.type}`", "Say it in `rubric`.")
    return shell(
        source,
        f"{parse(fields.command_to_run, Text, 'command_to_run')} {fields.command_arguments}".strip(),
        code=fields.expected_exit_code,
        any_code=fields.expected_exit_code is None,
        stdout=[*map(literal, fields.expected_std_output_contains), *fields.expected_std_output_matches],
        stderr=[*map(literal, fields.expected_std_error_contains), *fields.expected_std_error_matches],
        timeout=fields.command_timeout,
    )
