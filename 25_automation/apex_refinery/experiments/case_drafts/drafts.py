"""Reading a drafter's reply, and dropping the cases that are unusable, repeated or give away their answer."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from msgspec import field, to_builtins

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.similarity import alike_pairs, words
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, slug
from apex_refinery.common.validation import Fields, MaybeBlank, Scalar, Text, ValidationError, parse
from apex_refinery.engine.case_formats.native import read_native_case
from apex_refinery.engine.cases.case import Case, Check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import should_trigger, type_of
from apex_refinery.engine.values import as_text
from apex_refinery.experiments.case_drafts.brief import CHECKS


class _DraftedCheck(Fields):
    type: Text
    value: Any = None


class _DraftFields(Fields):
    prompt: Text
    id: Scalar | None = None
    role: Literal["normal", "boundary", "trigger", "regression"] = "normal"
    description: MaybeBlank = ""
    checks: list[_DraftedCheck] = field(default=[], name="assert")
    should_trigger: bool | None = None


class CaseDraft(Struct):
    case: Case
    written: dict[str, Any]
    """As a row of `cases.yaml`."""


class DroppedDraft(Struct):
    id: str
    reason: str


def rows_in(reply: str) -> list[Any]:
    """A list of cases, as JSON or YAML. Prose or a code fence may stand around it. Raises ApexError."""
    fenced = re.search(r"(?ms)^```\w*[^\S\n]*$(.*)^```", reply)
    fault = ""
    try:
        document = _document_in(fenced[1] if fenced else reply)
    except Unreadable as error:
        document, fault = None, f" ({one_line(redact(str(error)), 200)})"
    rows = document.get("cases") if isinstance(document, dict) else document
    if isinstance(rows, list) and any(isinstance(it, dict) for it in rows):
        return rows
    raise ApexError(
        f'No list of cases can be read in the draft{fault}. It starts "{one_line(redact(reply), 120)}".',
        "Give a JSON or YAML list. If a model wrote it, raise its `max_tokens` or pass another --drafter.",
    )


def _document_in(text: str) -> object:
    if start := re.search(r'(?m)^[^\S\n]*\[\s*\{|(?<=: )\[\s*\{\s*"(?:id|prompt)"|\A\s*\{', text):
        with suppress(ValueError, RecursionError):
            document = json.JSONDecoder().raw_decode(text[start.start() :].lstrip())[0]
            if "prompt" in str(document):  # Or it is only the checks of a case in YAML.
                return document
    return yaml_io.load_as_spelled(text)


def screen(
    rows: Sequence[Any], existing: Sequence[Case], skill: str, root: Path
) -> tuple[list[CaseDraft], list[DroppedDraft]]:
    """The drafts that stay get ids that no case of the skill has."""
    if len(rows) > limits.DRAFTED_CASES:
        raise ApexError(
            f"The draft has {len(rows):,} cases.", f"Draft at most {limits.DRAFTED_CASES} at a time."
        )
    kept, dropped, known = list[CaseDraft](), list[DroppedDraft](), list(existing)
    for number, row in enumerate(rows, 1):
        named = row.get("id") if isinstance(row, dict) else None
        id = _free_id(slug(redact(str(named))) if named else f"draft-{number}", known)
        try:
            draft = _draft(row, id, root)
            reason = _repeats(draft.case, known) or _gives_away(draft.case, skill)
        except (ValidationError, ApexError) as error:
            reason = f"it is unusable: {one_line(redact(str(error)), 200)}"
        if reason:
            dropped.append(DroppedDraft(id, reason))
        else:
            kept.append(draft)
            known.append(draft.case)
    return kept, dropped


def _free_id(wanted: str, known: Sequence[Case]) -> str:
    taken = {it.id for it in known}
    return next(id for it in count(1) if (id := wanted if it == 1 else f"{wanted}-{it}") not in taken)


def _draft(row: object, id: str, root: Path) -> CaseDraft:
    fields = parse(row, _DraftFields)
    for check in fields.checks:
        if check.type.removeprefix("not-") not in CHECKS or as_text(check.value).startswith("file://"):
            raise ValidationError(("assert",), f"a draft may not hold this `{check.type}` check")
    written: dict[str, Any] = {
        "id": id,
        "role": "boundary" if fields.role == "boundary" else "normal",
        "description": one_line(fields.description, 200),
        "prompt": fields.prompt,
    }
    # A case that checked both could run only on an agent, and never without the skill.
    if fields.checks and fields.should_trigger is not False:
        checks = sorted(to_builtins(fields.checks), key=lambda it: it["type"].endswith("llm-rubric"))
        written["assert"] = [{key: value for key, value in it.items() if value is not None} for it in checks]
    elif fields.should_trigger is not None:
        written["should_trigger"] = fields.should_trigger
    else:
        raise ValidationError((), "it has no check, so it could never fail")
    case = read_native_case(written, CaseFile(root / "cases.yaml", "", root))
    for text in (case.prompt, case.description, *(as_text(it.value) for it in case.checks)):
        if redact(text) != text or "[REDACTED:" in text:
            raise ValidationError((), "it holds something that looks like a secret")
    return CaseDraft(case, written)


def _repeats(case: Case, known: Sequence[Case]) -> str | None:
    """Like prompts with other checks are the two sides of a boundary, and both stay."""
    asked = case.prompt.casefold().split()
    for other in known:
        is_alike = case.checks == other.checks and any(alike_pairs([words(other.prompt), words(case.prompt)]))
        if is_alike or asked == other.prompt.casefold().split():
            return f"it repeats {other.id}"
    return None


def _gives_away(case: Case, skill: str) -> str | None:
    if should_trigger(case) is None:
        wanted = [it for it in case.checks if not it.negated]
        is_echo = wanted and all(_is_in_prompt(it, case.prompt) for it in wanted)
        return "its prompt holds the text that its checks look for" if is_echo else None
    # A name of one plain word may well be in an honest request.
    name = skill.rpartition(":")[2]
    spellings = [f"/{name}", f"{name} skill", *([name] if "-" in name else [])]
    is_named = should_trigger(case) and any(_holds(case.prompt, it) for it in spellings)
    return "its prompt names the skill" if is_named else None


def _is_in_prompt(check: Check, prompt: str) -> bool:
    found = [_holds(prompt, it) for it in type_of(check).expected_texts(check)]
    return any(found) if check.type.endswith(("-any", "regex")) else bool(found) and all(found)


def _holds(prompt: str, text: str) -> bool:
    """As whole words, in any case."""
    text = text.strip()
    before, after = (r"\b" if re.fullmatch(r"\w", it, re.ASCII) else "" for it in (text[:1], text[-1:]))
    return bool(text and re.search(before + re.escape(text) + after, prompt, re.IGNORECASE))
