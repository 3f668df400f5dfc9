"""waza's `eval.yaml`: graders for the whole suite, and tasks that are written in it or in files beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apex_refinery.common.validation import (
    Fields,
    Keys,
    Scalar,
    Text,
    Texts,
    ValidationError,
    parse,
    refuse,
    under,
)
from apex_refinery.engine.case_formats import waza_graders
from apex_refinery.engine.case_formats.agent_setup import read_setup
from apex_refinery.engine.case_formats.common_checks import has_output, make_check, rubric
from apex_refinery.engine.cases.case import Case, Check, Entry, Message, trigger_check
from apex_refinery.engine.cases.fields import first_of, one_or_more
from apex_refinery.engine.cases.size import within_limits
from apex_refinery.engine.cases.source import BadCaseFile, CaseFile, opened

_NEEDS_WAZA = ("hooks", "mcp_mocks", "command_mocks", "tasks_from", "inputs")


class _InputFields(Fields):
    prompt: Text | None = None
    prompt_file: Text | None = None
    follow_up_prompts: Texts = Texts()
    files: list[Any] = []
    environment: dict[str, Any] | None = None
    # waza keeps it with the results, and does not show it to the agent.
    context: dict[str, Any] = {}


class _ExpectedFields(Fields):
    output_contains: Texts = Texts()
    output_not_contains: Texts = Texts()
    output_contains_any: Texts = Texts()
    should_trigger: bool | None = None
    outcomes: list[dict[str, Any]] = []
    behavior: dict[str, Any] = {}
    graders: list[Any] = []


class _TaskFields(Fields):
    id: Scalar | None = None
    name: Scalar = Scalar("")
    enabled: bool = True
    prompt: Text | None = None
    inputs: _InputFields = _InputFields()
    expected: Text | _ExpectedFields = _ExpectedFields()
    graders: list[Any] = []
    validators: list[Any] = []
    context_dir: Text = "fixtures"
    timeout_seconds: Any = None
    description: Any = None
    tags: Any = None
    group: Any = None
    golden: Any = None


class _SuiteFields(Fields, forbid_unknown_fields=False):
    config: dict[str, Any] = {}
    graders: list[Any] = []


def read_tasks(document: dict[str, Any], source: CaseFile) -> list[Entry]:
    for key in filter(document.get, _NEEDS_WAZA):
        refuse((key,), f"`{key}`", "Remove it, or write these cases in cases.yaml.")
    spec = parse(document, _SuiteFields)
    # A task may name one of these, which changes nothing: they apply to every task.
    shared = list(waza_graders.read_graders(spec.graders, "graders", source))

    def read(written: Any, keys: Keys) -> list[Entry]:
        with under(*keys):
            if isinstance(written, dict) and "task_files" not in written:
                return _task(written, f"task-{keys[-1]}", spec, shared, source)
            globs = [written] if isinstance(written, str) else first_of(written, Texts, "task_files")
            paths = [path for glob in globs for path in source.matching(glob, ())]
        return within_limits(entry for path in paths for entry in _task_file(path, spec, shared, source))

    return source.each_case(one_or_more(document["tasks"], "tasks"), read, "task")


def _task_file(path: Path, spec: _SuiteFields, shared: list[Check], suite: CaseFile) -> list[Entry]:
    try:
        with opened(path, suite.root) as own:
            task = [(own.parsed(), ())]
            return own.each_case(task, lambda it, _: _task(it, path.stem, spec, shared, suite, own), "")
    except BadCaseFile as problem:
        return [problem.left_out()]


def _task(
    written: object,
    name: str,
    spec: _SuiteFields,
    shared: list[Check],
    suite: CaseFile,
    own: CaseFile | None = None,
) -> list[Entry]:
    task = parse(written, _TaskFields)
    if not task.enabled:
        raise ValidationError(("enabled",), "the task is switched off", "Remove the key to run it.", True)
    inputs, checks = task.inputs, list(shared)
    for key in ("graders", "validators"):
        checks += waza_graders.read_graders(getattr(task, key), key, suite)
    with under("expected"):
        checks += (
            [rubric(task.expected)] if isinstance(task.expected, str) else _expected(task.expected, suite)
        )
    prompt = (own or suite).text_of(inputs.prompt_file, "inputs") if inputs.prompt_file else inputs.prompt
    prompts = (parse(prompt or task.prompt, Text, "inputs", "prompt"), *inputs.follow_up_prompts)
    fixtures = suite.replace(path=suite.path.parent / task.context_dir / suite.path.name)
    files = fixtures.files(inputs.files, "inputs", "files", also_under=suite.path.parent)
    if fixture := inputs.context.get("fixture"):
        path = suite.locate(fixture, ("inputs", "context", "fixture"), fixtures.path.parent)
        files = suite.copied(path, "" if path.is_dir() else path.name, ("inputs",)) | files
    timeout = task.timeout_seconds or spec.config.get("timeout_seconds")
    agent, _ = read_setup({"timeout_seconds": timeout, "env": inputs.environment or None}, suite)
    if isinstance(task.expected, _ExpectedFields) and task.expected.behavior.get("max_iterations"):
        agent |= read_setup({"max_turns": task.expected.behavior["max_iterations"]}, suite)[0]
    turns = tuple(Message("user", it) for it in prompts)
    return [Case(str(task.id or name), turns, tuple(checks), "normal", files, str(task.name), agent=agent)]


def _expected(expected: _ExpectedFields, source: CaseFile) -> Iterator[Check]:
    yield from (make_check(source, "icontains", it) for it in expected.output_contains)
    yield from (make_check(source, "icontains", it, negated=True) for it in expected.output_not_contains)
    if expected.output_contains_any:
        yield make_check(source, "icontains-any", list(expected.output_contains_any))
    if expected.should_trigger is not None:
        yield trigger_check(expected.should_trigger)
    for outcome in expected.outcomes:
        is_plain = outcome == {"type": "task_completed"}
        yield has_output() if is_plain else rubric(f"The task has this outcome: {outcome}")
    behavior = {key: it for key, it in expected.behavior.items() if key != "max_iterations"}
    with under("behavior"):
        yield from waza_graders.read_grader({"type": "behavior", "config": behavior}, source)
    yield from waza_graders.read_graders(expected.graders, "graders", source)
