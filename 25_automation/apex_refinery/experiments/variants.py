"""Freezing an experiment's variants in memory. The live subject is only ever read."""

import re
import shlex
from pathlib import Path
from typing import Any

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.changes.proposals.records import record_about
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_bytes
from apex_refinery.common.validation import (
    Fields,
    MaybeBlank,
    Text,
    ValidationError,
    json_value,
    parse,
    under,
)
from apex_refinery.engine.cases.fields import read_selector
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.experiments.hooks import hooks_of, instructions_name
from apex_refinery.repository.record_types import Edit, ProposalRecord
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands, with_edit
from apex_refinery.repository.subjects.edits import ProposedFile, SecretInEdit, describe_edit
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

BASELINE = "A"


class _BaselineFields(Fields):
    model: MaybeBlank = ""
    settings: dict[str, Any] = {}
    selector: Any = None


class VariantFields(_BaselineFields):
    proposal: Text | None = None
    append: Text | None = None
    path: Text | None = None
    files: dict[str, Text] | None = None
    without_skill: bool = False

    def __post_init__(self) -> None:
        sources = ("proposal", "append", "path", "files", "without_skill")
        if len(given := [key for key in sources if getattr(self, key) not in (None, False)]) > 1:
            raise ValidationError((), f"{' and '.join(given)} exclude each other", "Keep one of them.")


class FrozenVariant(Struct):
    variant: Variant
    summary: str
    digest: str | None
    """None for having no skill."""
    proposal: str | None = None
    edit: Edit | None = None


def read_variants(written: object) -> dict[str, VariantFields]:
    """The value of `variants`, with the baseline first. Raises ValidationError."""
    with under("variants"):
        stated = {BASELINE: None} | parse(written, dict[str, Any])
        parse(stated[BASELINE], _BaselineFields, BASELINE)
        if not 2 <= len(stated) <= limits.VARIANTS:
            reason = f"there must be 1 to {limits.VARIANTS - 1} beside A, the subject as it stands"
            raise ValidationError((), reason, "Write `B: {append: TEXT}`.")
        return {name: _read_variant(name, it) for name, it in stated.items()}


def _read_variant(name: str, written: object) -> VariantFields:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,23}", name):
        raise ValidationError((name,), "a variant's name is a short word, such as B or placebo")
    fields = parse(written, dict[str, Any], name)
    switched_off = {key: None for key in ("append", "files") if fields.get(key) == 0}  # Or false.
    variant = parse(fields | switched_off, VariantFields, name)
    refuse_credentials(fields, name)
    return variant


def at_baseline(workspace: Workspace, target: Target, stated: dict[str, VariantFields]) -> Target:
    """While a proposal's edit is still in the working tree, variant A is the text that it was filed on."""
    subject, proposals = target.subject, workspace.records.proposals
    assert subject
    for facts in (proposals[it.proposal] for it in stated.values() if it.proposal in proposals):
        is_applied = (facts.subject.path, facts.edited_digest) == (subject.path, subject.digest)
        accepted = workspace.accepted.get(subject.path)
        if is_applied and not (accepted and accepted.settles_on(subject.digest)):
            past = PastVersions(workspace.inventory, subject.kind, subject.path).kept(facts.subject.digest)
            if past and past.inventory:
                return Target(target.about.replace(digest=past.subject.digest), past.subject)
    return target


def _inventory_of(workspace: Workspace, subject: Subject) -> Inventory:
    """The working tree's, or that of the commit which `at_baseline` took the subject from."""
    present = workspace.inventory.same_subject(subject)
    if present is None or present.digest == subject.digest:
        return workspace.inventory
    past = PastVersions(workspace.inventory, subject.kind, subject.path).kept(subject.digest)
    return (past and past.inventory) or workspace.inventory


def freeze_variants(
    workspace: Workspace, target: Target, stated: dict[str, VariantFields], folder: Path
) -> dict[str, FrozenVariant]:
    """Raises ValidationError."""
    subject, frozen = target.subject, {}
    assert subject
    inventory = _inventory_of(workspace, subject)
    base = as_it_stands(inventory, subject)
    named = Variant(instructions_file=instructions_name(subject), skill=target.name)
    for name, fields in stated.items():
        with under("variants", name):
            summary, edit = _edit(workspace, inventory, target, fields, folder)
            edit = edit and edit_sources.with_reason(inventory, subject, edit, summary)
            candidate = with_edit(subject, base, edit) if edit else base
            frozen[name] = _frozen(fields, summary, edit, candidate, named)
    hooks_of(kind_of(subject)).check_variants({name: it.variant for name, it in frozen.items()})
    return frozen


def _frozen(
    fields: VariantFields, summary: str, edit: Edit | None, candidate: Candidate, named: Variant
) -> FrozenVariant:
    tuned = named.replace(
        model=fields.model or None,
        settings=json_value(fields.settings, "settings"),
        selector=None if fields.selector is None else read_selector(fields.selector, "selector"),
    )
    model = [f"model {tuned.model}"] if tuned.model else []
    summary = one_line(", ".join([summary, *model, *(f"{k} {v}" for k, v in tuned.settings.items())]), 200)
    if fields.without_skill:
        return FrozenVariant(tuned.replace(instructions_file=None), summary, None)
    if named.instructions_file not in candidate.files:
        remedy = "To try no skill at all, use `without_skill: true`."
        raise ValidationError((), f"it has no {named.instructions_file}", remedy)
    variant = tuned.replace(files=candidate.files, executable=candidate.executable)
    return FrozenVariant(variant, summary, candidate.digest, fields.proposal, edit)


def _edit(
    workspace: Workspace, inventory: Inventory, target: Target, fields: VariantFields, folder: Path
) -> tuple[str, Edit | None]:
    """The variant's summary, and its edit."""
    subject = target.subject
    assert subject
    if fields.proposal:
        return fields.proposal, _of_proposal(workspace, target, subject, fields.proposal)
    if fields.append:
        addition = fields.append.lstrip("\n").rstrip()
        return f"append: {addition}", edit_sources.appended(inventory, subject, addition)
    if fields.path:
        with under("path"):
            return f"from {fields.path}", _of_path(inventory, subject, folder / fields.path)
    if fields.files is not None:
        texts = {name: ProposedFile(text.encode()) for name, text in fields.files.items()}
        return f"with its own {', '.join(texts)}", _replacing(inventory, subject, texts, "files")
    return "without the skill" if fields.without_skill else "as it stands", None


def _of_proposal(workspace: Workspace, target: Target, subject: Subject, id: str) -> Edit:
    record = record_about(workspace, target, ProposalRecord, id)
    edit = record.edit
    restate = f"apex improve-skill {shlex.quote(subject.path)} --supersedes {id}"
    if edit is None:
        raise ApexError(
            f"{id} carries no edit, so there is nothing to try.", f"Add one: `{restate} --append TEXT`."
        )
    if subject.digest == edit.digest:
        raise ApexError(
            f"{target.name} already has the edit of {id}, so there is no baseline to compare it with.",
            "To compare it with an earlier commit, run `apex test --base REF`.",
        )
    if subject.digest != record.subject.digest:
        raise ApexError(f"{target.name} has changed since {id} was filed.", f"Restate its edit: `{restate}`.")
    return edit


def _of_path(inventory: Inventory, subject: Subject, place: Path) -> Edit | None:
    proposed = {}
    for name, file in hooks_of(kind_of(subject)).variant_files(subject, place).items():
        try:
            data = read_bytes(file, limits.EDIT_BYTES) if file else None
        except Unreadable as error:
            raise ValidationError((), f"{name} cannot be used: {error}") from None
        if data is None or content_hash(data) != subject.hashes.get(name):
            proposed[name] = ProposedFile(data, bool(file and file.stat().st_mode & 0o100))
    return _replacing(inventory, subject, proposed) if proposed else None


def _replacing(inventory: Inventory, subject: Subject, proposed: dict[str, ProposedFile], *keys: str) -> Edit:
    try:
        return describe_edit("variant", subject, edit_sources.reader(inventory, subject), proposed)
    except SecretInEdit:
        reason = "what it adds to the skill holds a credential"
        raise ValidationError(keys, reason, "Take it out. A variant may hold none.") from None
