"""promptfoo's assertions, as checks. Most have the same name and keys here."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.common.validation import Keys, Number, Text, parse, refuse
from apex_refinery.engine.case_formats.common_checks import sharing
from apex_refinery.engine.case_formats.promptfoo_templates import render
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import first_of, one_or_more, refuse_other_keys, type_name
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import read_check, type_named
from apex_refinery.engine.values import as_text

_FACTUAL = "The answer is factually consistent with this reference, though it may say more or less: {value}"
# The model-graded types that a rubric can express. `{context}` is the variable of that name.
_RUBRICS = {
    "llm-rubric": "{value}",
    "agent-rubric": "{value}",
    "g-eval": "{value}",
    "model-graded-closedqa": "The answer meets this criterion: {value}",
    "factuality": _FACTUAL,
    "model-graded-factuality": _FACTUAL,
    "answer-relevance": "The answer is relevant to the request, and addresses it directly.",
    "conversation-relevance": "Each answer is relevant to the conversation so far.",
    "context-faithfulness": "The claims in the answer are supported by this context: {context}",
}


def read_assertion(written: Any, keys: Keys, variables: Mapping[str, Any], source: CaseFile) -> list[Check]:
    name, fields = type_name(written, *keys), dict(written)
    kind = name.removeprefix("not-")
    if name == "assert-set":
        return _members(fields, keys, variables, source)
    if "value" in fields:
        fields["value"] = _value(fields["value"], (*keys, "value"), variables, source)
    if type_named(kind).loads_own_files:
        fields["vars"] = dict(variables)
    if kind in (*_RUBRICS, "similar"):
        fields.pop("provider", None)  # The experiment's judge takes its place.
    if kind in _RUBRICS:
        fields["value"] = _rubric(kind, fields, keys, variables, source)
        fields["type"] = name.removesuffix(kind) + "llm-rubric"
    if isinstance(fields.get("value"), float) and "contains" in name:
        fields["value"] = str(fields["value"]).removesuffix(".0")
    return [read_check(fields, source, *keys)]


def _members(
    fields: dict[str, Any], keys: Keys, variables: Mapping[str, Any], source: CaseFile
) -> list[Check]:
    if fields.get("threshold") in (None, 1):
        fields.pop("threshold", None)
    remedy = "Give the test itself a `threshold`."
    refuse_other_keys(fields, ("type", "assert", "weight", "metric"), remedy, " on an `assert-set`", keys)
    members = one_or_more(fields.get("assert"), *keys, "assert")
    checks = [it for item, place in members for it in read_assertion(item, place, variables, source)]
    return sharing(checks, fields.get("weight"))


def _value(written: Any, keys: Keys, variables: Mapping[str, Any], source: CaseFile) -> Any:
    value = render(written, variables, keys)
    if not isinstance(value, list):
        return value
    return [source.text_of(it, *at).strip() if _is_file(it) else it for it, at in one_or_more(value, *keys)]


def _is_file(value: object) -> bool:
    return isinstance(value, str) and value.startswith("file://")


def _rubric(
    kind: str, fields: dict[str, Any], keys: Keys, variables: Mapping[str, Any], source: CaseFile
) -> str:
    """It removes `threshold`, which becomes part of the rubric."""
    template, value = _RUBRICS[kind], fields.get("value")
    if _is_file(value):
        if str(value).partition("://")[2].partition(":")[0].endswith((".js", ".cjs", ".mjs", ".ts", ".py")):
            refuse((*keys, "value"), f"the computed rubric {value}", "Write it out.")
        value = source.text_of(value, *keys, "value").strip()
    if "{value}" in template:
        texts = [as_text(it) for it, _ in one_or_more(value)]
        value = parse("\n".join(texts) or None, Text, *keys, "value")
    context = as_text(first_of(dict(variables), Any, "context", default=""))
    if "{context}" in template and not context:
        refuse(keys, f"`{kind}` without a `context` variable", "Add the variable.")
    text = template.format(value=value, context=context)
    if threshold := parse(fields.pop("threshold", None), Number | None, *keys, "threshold"):
        text += f"\n\nIt passes if it meets this to a degree of at least {threshold}, on a scale from 0 to 1."
    return text
