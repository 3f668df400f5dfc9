"""Checks on a reply as a whole document: its JSON, or its likeness to an expected artifact."""

import hashlib
import json
import re
from difflib import SequenceMatcher
from functools import lru_cache

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.schemas import Schema
from apex_refinery.common.validation import Text, ValidationError, json_value
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import SHA256, PassMark
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling
from apex_refinery.engine.values import as_text, strict_json

_schema = lru_cache(maxsize=256)(Schema.parse)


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
