"""Checks on the text of a reply: its wording, its JSON, or its likeness to an expected artifact."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice
from typing import Any

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.schemas import Schema
from apex_refinery.common.validation import (
    Count,
    Fields,
    MaybeBlank,
    Text,
    Texts,
    ValidationError,
    json_value,
    parse,
)
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import SHA256, PassMark
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.check_types.interface import (
    CheckFields,
    CheckInput,
    CheckType,
    Ruling,
    TextFields,
    quoted,
)
from apex_refinery.engine.values import as_text, strict_json

_LIST_ITEM = re.compile(r'"((?:\\.|""|[^"\\])*+)"\s*+(?:,|\Z)|([^,\s][^,]*)', re.DOTALL)
# Each try may read the rest of the text.
_MOST_JSON_STARTS = 2_000
_schema = lru_cache(maxsize=256)(Schema.parse)


class Equals(CheckType):
    fields = CheckFields

    def parse(self, fields: CheckFields, source: CaseFile) -> Check:
        if fields.value is None:
            raise ValidationError(("value",), "it is missing")
        return fields.check(json_value(fields.value, "value"))

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        if isinstance(check.value, str):
            return Ruling(given.text == check.value)
        try:
            return Ruling(_same_json(strict_json(given.text), check.value))
        except ValueError:
            return Ruling(False)

    def expected_texts(self, check: Check) -> list[str]:
        return [as_text(check.value)]


def _same_json(left: Any, right: Any) -> bool:
    """Python takes true for 1, and JSON does not."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same_json(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same_json, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


class Contains(CheckType):
    instruction = "include {} in your reply"

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return Ruling(all(self.found(check, given.text)))

    def found(self, check: Check, text: str) -> list[bool]:
        fold = str.lower if check.type.startswith("icontains") else str
        return [fold(part) in fold(text) for part in self.expected_texts(check)]

    def describe(self, check: Check) -> str:
        return self.instruction.format(", ".join(map(quoted, self.expected_texts(check))))

    def expected_texts(self, check: Check) -> list[str]:
        return [check.value] if isinstance(check.value, str) else list(check.value)


class StartsWith(Contains):
    instruction = "begin your reply with {}"

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return Ruling(given.text.startswith(check.value))


class ContainsAll(Contains):
    fields = CheckFields
    instruction = "include each of {} in your reply"

    def parse(self, fields: CheckFields, source: CaseFile) -> Check:
        value = fields.value
        parts = _comma_separated(value) if isinstance(value, str) else parse(value, Texts | None, "value")
        if not parts:
            raise ValidationError(("value",), "the list is empty")
        return fields.check(list(parts))


def _comma_separated(text: str) -> list[str]:
    """As promptfoo reads it: quotes keep commas and spaces, and hold a quote as `\\"` or `""`."""
    parts = []
    for in_quotes, bare in _LIST_ITEM.findall(parse(text, Text, "value")):
        if bare.startswith('"'):
            reason = "a quoted item must end with a quote, before a comma"
            raise ValidationError(("value",), reason, "Write the items as a list.")
        parts.append(bare.strip() or re.sub(r'\\(["\\])|"(")', r"\1\2", in_quotes))
    return list(filter(None, parts))


class ContainsAny(ContainsAll):
    instruction = "include one of {} in your reply"

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return Ruling(any(self.found(check, given.text)))


class _RegexFields(TextFields):
    flags: MaybeBlank | None = None
    count: Count | None = None


class MatchesRegex(CheckType):
    fields = _RegexFields

    def parse(self, fields: _RegexFields, source: CaseFile) -> Check:
        options = {"flags": fields.flags or None, "count": fields.count}
        pattern = patterns.validated(fields.value, "value", fields.flags or "")
        return fields.check(pattern, **{key: it for key, it in options.items() if it is not None})

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        flags = check.options.get("flags", "")
        if "count" in check.options:
            return Ruling(patterns.count_matches(check.value, given.text, flags) == check.options["count"])
        return Ruling(patterns.matches(check.value, given.text, flags))

    def describe(self, check: Check) -> str | None:
        return f"write a reply that matches the regular expression /{check.value}/"

    def expected_texts(self, check: Check) -> list[str]:
        """Only of a pattern that is no more than words, anchors and alternatives."""
        plain = re.sub(r"\(\?[a-z]*[:)]|\\s[*+?]?|\\[bAZ]|\\\W|[()^$]", " ", check.value)
        return [] if re.search(r"[\\\[{*+?]", plain) else plain.split("|")


class _RubricFields(CheckFields, kw_only=True):
    value: Text


class MeetsRubric(CheckType):
    fields = _RubricFields

    def parse(self, fields: _RubricFields, source: CaseFile) -> Check:
        return fields.check(fields.value.strip())

    def rubric(self, check: Check) -> str:
        return str(check.value)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return await given.ask_judge()


class _SimilarFields(CheckFields, kw_only=True):
    value: Texts
    threshold: PassMark = 0.75


class MeansTheSame(MeetsRubric):
    """promptfoo measures this with embeddings. Here the judge estimates it."""

    fields = _SimilarFields  # type: ignore[assignment]

    def parse(self, fields: Any, source: CaseFile) -> Check:
        return CheckFields.check(fields, list(fields.value), threshold=fields.threshold)

    def rubric(self, check: Check) -> str:
        return (
            f"The answer is close in meaning to {' or '.join(map(quoted, check.value))}: at least "
            f"{check.options['threshold']} on a scale from 0, for unrelated, to 1, for the same meaning."
        )


class _WordRange(Fields):
    min: Count = 0
    max: Count | None = None


class WordCount(CheckType):
    fields, takes_number = CheckFields, True

    def parse(self, fields: CheckFields, source: CaseFile) -> Check:
        value = (
            int(fields.value) if isinstance(fields.value, str) and fields.value.isdecimal() else fields.value
        )
        wanted = parse(value, Count | _WordRange, "value")
        wanted = _WordRange(wanted, wanted) if isinstance(wanted, int) else wanted
        if wanted == _WordRange() or (wanted.max is not None and wanted.max < wanted.min):
            raise ValidationError(("value",), "expected a number, or a range of `min` and `max`")
        return fields.check(wanted.as_dict())

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        words, most = len(given.text.split()), check.value["max"]
        return Ruling(check.value["min"] <= words and (most is None or words <= most), f"words: {words}")


class FitsSchema(CheckType):
    fields = CheckFields

    def parse(self, fields: CheckFields, source: CaseFile) -> Check:
        try:
            value = yaml_io.load_as_spelled(fields.value) if isinstance(fields.value, str) else fields.value
            return fields.check(Schema.parse(as_text(json_value(value, "value"))).definition)
        except Unreadable as error:
            raise ValidationError(("value",), error.reason) from None

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        try:
            document = strict_json(given.text)
        except ValueError as error:
            return Ruling(False, f"it is not JSON: {error}")
        violations = [] if check.value is None else _schema(json.dumps(check.value)).violations(document)
        return Ruling(not violations, str(violations[0]) if violations else "")

    def describe(self, check: Check) -> str:
        schema = f", that fits the JSON Schema {as_text(check.value)}" if check.value else ""
        return f"reply with valid JSON and nothing else, with no code fence{schema}"


class IsJson(FitsSchema):
    def parse(self, fields: CheckFields, source: CaseFile) -> Check:
        return fields.check(None) if fields.value is None else super().parse(fields, source)


class ContainsJson(IsJson):
    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        schema = None if check.value is None else _schema(json.dumps(check.value))
        return Ruling(any(not (schema and schema.violations(it)) for it in _json_objects(given.text)))

    def describe(self, check: Check) -> str:
        return "include a JSON object in your reply"


def _json_objects(text: str) -> Iterator[Any]:
    """The outermost ones."""
    end = 0
    for start in islice(re.finditer(r'\{\s*["}]', text), _MOST_JSON_STARTS):
        with suppress(ValueError, RecursionError):
            if start.start() >= end:
                found, end = json.JSONDecoder().raw_decode(text, start.start())
                yield found


class _ArtifactFields(CheckFields, kw_only=True):
    value: Text
    file: Text | None = None
    threshold: PassMark | None = None


class SameArtifact(CheckType):
    """The hash pins the expected text. The text itself is needed only to measure a likeness."""

    fields = _ArtifactFields

    def parse(self, fields: _ArtifactFields, source: CaseFile) -> Check:
        if not re.fullmatch(SHA256, fields.value):
            reason = "expected `sha256:` and the expected text's hash"
            raise ValidationError(("value",), reason, "`sha256sum FILE` gives it.")
        if fields.file is None and fields.threshold is None:
            return fields.check(fields.value)
        text = source.text_of(fields.file, "file")
        if _hash(text) != fields.value:
            reason = f"{fields.file} now hashes to {_hash(text)}"
            raise ValidationError(("value",), reason, "Restore the file, or pin its new hash.")
        return fields.check(
            fields.value, text=text, threshold=1 if fields.threshold is None else fields.threshold
        )

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        found = _hash(given.text)
        if found == check.value or "text" not in check.options:
            return Ruling(found == check.value, f"it is {found}")
        likeness = SequenceMatcher(None, check.options["text"].split(), given.text.split()).ratio()
        threshold = check.options["threshold"]
        return Ruling(
            threshold < 1 and likeness >= threshold, f"it is {found}, {likeness:.0%} alike by words"
        )


def _hash(text: str) -> str:
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
