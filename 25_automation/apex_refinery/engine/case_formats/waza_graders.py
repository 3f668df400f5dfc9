"""waza's graders, as checks. Each reader removes from `config` the keys that it reads."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, Literal

from apex_refinery.common import frontmatter
from apex_refinery.common.validation import Text, Texts, parse, refuse, under
from apex_refinery.engine.case_formats.common_checks import (
    ANY_TOOL,
    literal,
    make_check,
    rubric,
    sharing,
    shell,
    tools_used,
)
from apex_refinery.engine.cases.case import Check, Selector, trigger_check
from apex_refinery.engine.cases.fields import (
    as_mapping,
    first_of,
    inner_name,
    is_inner_name,
    one_or_more,
    refuse_other_keys,
    type_name,
)
from apex_refinery.engine.cases.source import CaseFile

Config = dict[str, Any]
_REMEDY = "Remove it, or use a `text`, `code` or `prompt` grader."
_TEXT_KEYS = {
    **dict.fromkeys(("contains", "must_contain"), "icontains"),
    **dict.fromkeys(("not_contains", "must_not_contain"), "not-icontains"),
    **dict.fromkeys(("regex_match", "must_match"), "regex"),
    **dict.fromkeys(("regex_not_match", "must_not_match"), "not-regex"),
    "contains_cs": "contains",
    "not_contains_cs": "not-contains",
}
_MODES = {"exact_match": "exact", "in_order_match": "in_order", "any_order_match": "any_order"}
# A trial that ends in an error is not graded at all, so `errors` is always empty.
_SCRIPTS = {
    "python": "tool_calls, transcript, duration_ms, errors = "
    "context['tool_calls'], context['messages'], context['duration_ms'], []\nreturn bool({})",
    "javascript": "const {{tool_calls, messages: transcript, duration_ms}} = context, errors = [];\n"
    "return Boolean({});",
}


def read_graders(graders: list[Any], key: str, source: CaseFile) -> Iterator[Check]:
    for index, written in enumerate(graders):
        if not isinstance(written, str):
            with under(key, index):
                yield from read_grader(written, source)


def read_grader(written: object, source: CaseFile) -> list[Check]:
    fields = as_mapping(written)
    kind = "ref" if "ref" in fields else type_name(fields)
    if kind not in _READERS:
        refuse(("type",), f"the grader type `{kind}`", f"Use one of: {', '.join(_READERS)}.")
    inline = {
        key: it
        for key, it in fields.items()
        if key not in ("type", "name", "weight", "config", "description")
    }
    config = inline | first_of(fields, Config, "config", default={})
    with under("config"):
        checks = list(_READERS[kind](config, source))
        refuse_other_keys([key for key, it in config.items() if it], (), _REMEDY, f" on a `{kind}` grader")
    return sharing(checks, fields.get("weight"))


def _texts(config: Config, key: str) -> list[str]:
    return list(parse(config.pop(key, None) or [], Texts, key))


def _text(config: Config, source: CaseFile) -> Iterator[Check]:
    return (make_check(source, name, it) for key, name in _TEXT_KEYS.items() for it in _texts(config, key))


def _code(config: Config, source: CaseFile) -> Iterator[Check]:
    language = parse(config.pop("language", "python"), Literal["python", "javascript"], "language")
    for expression in _texts(config, "assertions"):
        names = set(re.findall(r"\w+", re.sub(r"""'[^']*'|"[^"]*\"""", "", expression)))
        for name in sorted(names & {"outcome", "tool_events", "command_invocations"}):
            refuse(("assertions",), f"an assertion on `{name}`", "Assert on `output` or `tool_calls`.")
        is_plain = names.isdisjoint(("tool_calls", "transcript", "duration_ms", "errors"))
        plain = f"bool({expression.strip()})" if language == "python" else f"Boolean({expression.strip()})"
        is_one_line = "\n" not in plain
        yield make_check(
            source, language, plain if is_plain and is_one_line else _SCRIPTS[language].format(expression)
        )
        if "tool_calls" in names:  # It always passes, and makes the case need a runner that reports tools.
            yield make_check(source, "tool-matches", ANY_TOOL, min=0, weight=0)


def _file(config: Config, source: CaseFile) -> Iterator[Check]:
    yield from (make_check(source, "file-matches", it) for it in _texts(config, "must_exist"))
    yield from (make_check(source, "not-file-matches", it) for it in _texts(config, "must_not_exist"))
    for written, keys in one_or_more(config.pop("content_patterns", None), "content_patterns"):
        with under(*keys):
            entry = dict(as_mapping(written))
            file = Selector(inner_name(parse(entry.pop("path", None), Text, "path")))
            yield from (check.replace(select=file) for check in _text(entry, source))
            refuse_other_keys(entry, (), _REMEDY)


def _diff(config: Config, source: CaseFile) -> Iterator[Check]:
    fixtures = source.path.parent / config.pop("context_dir", "fixtures")
    for written, keys in one_or_more(config.pop("expected_files", None), "expected_files"):
        with under(*keys):
            refuse_other_keys(as_mapping(written), ("path", "snapshot", "contains"), _REMEDY)
            file = Selector(inner_name(first_of(written, Text, "path")))
            for part in first_of(written, Texts, "contains", default=()):
                text = part[1:] if part.startswith(("+", "-")) else part
                yield make_check(source, "contains", text.strip(), part.startswith("-")).replace(select=file)
            if snapshot := written.get("snapshot"):
                text = source.text_of(source.locate(snapshot, ("snapshot",), fixtures))
                yield Check("equals", text, select=file)


def _json_schema(config: Config, source: CaseFile) -> Iterator[Check]:
    file = config.pop("schema_file", None)
    schema = source.text_of(file, "schema_file") if file else config.pop("schema", None)
    yield make_check(source, "contains-json" if config.pop("extract_json", False) else "json-schema", schema)


def _prompt(config: Config, source: CaseFile) -> Iterator[Check]:
    for key in ("model", "reasoning_effort", "continue_session", "evidence_context"):
        config.pop(key, None)  # The experiment's judge rules, and sees the trial's calls and files.
    if config.get("mode") == "independent":
        del config["mode"]
    named, text = config.pop("rubric", None), config.pop("prompt", None)
    if not text and isinstance(named, str) and " " not in named:
        if not named.endswith(".md"):
            refuse(("rubric",), f"waza's own rubric `{named}`", "Write it out in `prompt`.")
        text = frontmatter.body(source.text_of(named, "rubric"))
    text = parse(text or named, Text, "prompt").strip()
    yield rubric(re.sub(r"(?i)\bcall (?:the )?`?set_waza_grade_(pass|fail)`?(?: tool)?", r"rule \1", text))


def _behavior(config: Config, source: CaseFile) -> Iterator[Check]:
    """A limit of 0 is no limit."""
    least, most = config.pop("min_calls", 0), config.pop("max_tool_calls", 0) or config.pop("max_calls", 0)
    if least or most:
        yield make_check(source, "tool-matches", ANY_TOOL, min=least, max=most or None)
    for key, name in (
        ("max_tokens", "tokens"),
        ("max_duration_ms", "latency"),
        ("max_response_time_ms", "latency"),
    ):
        if limit := config.pop(key, 0):
            yield make_check(source, name, limit)
    yield from tools_used(source, _texts(config, "required_tools"))
    yield from tools_used(source, _texts(config, "forbidden_tools"), negated=True)


def _tool_constraint(config: Config, source: CaseFile) -> Iterator[Check]:
    for key in ("expect_tools", "reject_tools"):
        for written, keys in one_or_more(config.pop(key, None), key):
            spec = (
                {"tool": f"^{literal(written)}$"} if isinstance(written, str) else as_mapping(written, *keys)
            )
            inputs = ("command_pattern", "skill_pattern", "path_pattern")
            refuse_other_keys(spec, ("tool", *inputs), _REMEDY, at=keys)
            patterns = [spec[it] for it in inputs if it in spec]
            yield make_check(
                source, "tool-matches", spec.get("tool"), key == "reject_tools", input_match=patterns
            )
    if (allowed := config.pop("allow_only", None)) is not None:
        for written, keys in one_or_more(allowed, "allow_only"):
            refuse_other_keys(as_mapping(written, *keys), ("tool",), _REMEDY, at=keys)
        names = [first_of(it, Text, "tool") for it, _ in one_or_more(allowed)]
        yield make_check(source, "tool-sequence", names, mode="only")
    yield from _behavior(config, source)


def _action_sequence(config: Config, source: CaseFile) -> Iterator[Check]:
    mode = parse(config.pop("matching_mode", None), Text, "matching_mode")
    yield make_check(source, "tool-sequence", _texts(config, "expected_actions"), mode=_MODES.get(mode, mode))


def _skill_invocation(config: Config, source: CaseFile) -> Iterator[Check]:
    mode = parse(config.pop("mode", "any_order"), Text, "mode")
    required, allows_extra = _texts(config, "required_skills"), config.pop("allow_extra", True)
    if required:
        yield make_check(source, "skill-sequence", required, mode=_MODES.get(mode, mode))
    if required and not allows_extra:
        yield make_check(source, "skill-sequence", required, mode="only")
    if forbidden := _texts(config, "forbidden_skills"):
        yield make_check(source, "not-skill-used", forbidden)


def _trigger(config: Config, source: CaseFile) -> Iterator[Check]:
    """waza estimates this from the description's words. Here the agent decides."""
    mode = parse(config.get("mode"), Literal["positive", "negative"], "mode")
    config.clear()
    yield trigger_check(mode == "positive")


def _program(config: Config, source: CaseFile) -> Iterator[Check]:
    words = [parse(config.pop("command", None), Text, "command"), *_texts(config, "args")]
    names = (word.removeprefix("./") for word in words if len(word) < 200)
    scripts = [name for name in names if is_inner_name(name) and (source.path.parent / name).is_file()]
    if any("WAZA_GRADING_CONTEXT" in text for text in (*words, *map(source.text_of, scripts))):
        refuse(
            ("command",), "a program that reads `WAZA_GRADING_CONTEXT`", "Read the output on standard input."
        )
    line = f'WAZA_WORKSPACE_DIR="$PWD" {shlex.join(words)}'
    yield shell(source, line, files=scripts, timeout=config.pop("timeout", 30))


_READERS: dict[str, Callable[[Config, CaseFile], Iterator[Check]]] = {
    **dict.fromkeys(("text", "regex", "keyword"), _text),
    **dict.fromkeys(("behavior", "tool_calls"), _behavior),
    "code": _code,
    "file": _file,
    "diff": _diff,
    "json_schema": _json_schema,
    "prompt": _prompt,
    "tool_constraint": _tool_constraint,
    "action_sequence": _action_sequence,
    "skill_invocation": _skill_invocation,
    "trigger": _trigger,
    "program": _program,
}
