"""Freezing an experiment's variants in memory. The live subject is only ever read."""

import re
from pathlib import Path

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.changes.proposals.records import record_about
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_bytes
from apex_refinery.engine.cases.checks import read_selector
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.repository.record_types import Edit, ProposalRecord
from apex_refinery.repository.subjects import loose
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands, with_edit
from apex_refinery.repository.subjects.edits import ProposedFile, describe_edit, was_redacted
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

BASELINE = "A"
_TEXTS = ("proposal", "append", "path", "files", "without_skill")
_TUNING = ("model", "settings", "selector")


class FrozenVariant(Struct):
    variant: Variant
    summary: str
    digest: str | None
    """None for having no skill."""
    proposal: str | None = None
    edit: Edit | None = None


def freeze_variants(
    workspace: Workspace, target: Target, subject: Subject, node: Node, folder: Path
) -> dict[str, FrozenVariant]:
    """The baseline first. Raises ValidationError."""
    stated = {BASELINE: node.get(BASELINE).only(*_TUNING)} | dict(node.pairs())
    if not 2 <= len(stated) <= limits.VARIANTS:
        node.fail(
            f"there must be 1 to {limits.VARIANTS - 1} beside A, the subject as it stands",
            "Write `B: {append: TEXT}`.",
        )
    base, frozen = as_it_stands(workspace.inventory, subject), {}
    instructions = workspace.inventory.instructions(subject)[len(subject.prefix) :]
    for name, fields in stated.items():
        if not re.fullmatch(r"[A-Za-z][\w-]{0,23}", name):
            fields.fail("a variant's name is a short word, such as B or placebo")
        refuse_credentials(fields.only(*_TEXTS, *_TUNING))
        summary, edit = _edit(workspace, target, subject, fields, folder)
        edit = edit and edit_sources.with_reason(workspace.inventory, subject, edit, summary)
        candidate = with_edit(subject, base, edit) if edit else base
        frozen[name] = _frozen(
            fields, summary, edit, candidate, Variant(instructions_file=instructions, skill=target.name)
        )
    if subject.kind == "process":
        from apex_refinery.processes.experiment.variants import require_sound

        require_sound({name: it.variant for name, it in frozen.items()})
    return frozen


def _frozen(
    fields: Node, summary: str, edit: Edit | None, candidate: Candidate, named: Variant
) -> FrozenVariant:
    selector, proposal = fields.get("selector"), fields.get("proposal").text("") or None
    tuned = named.replace(
        model=fields.get("model").text("") or None,
        settings={key: item.plain() for key, item in fields.get("settings").pairs()},
        selector=read_selector(selector) if selector.present else None,
    )
    extras = [
        *([f"model {tuned.model}"] if tuned.model else []),
        *(f"{k} {v}" for k, v in tuned.settings.items()),
    ]
    summary = one_line(", ".join([summary, *extras]), 200)
    if fields.get("without_skill").flag(False):
        return FrozenVariant(tuned.replace(instructions_file=None), summary, None)
    if named.instructions_file not in candidate.files:
        fields.fail(
            f"it has no {named.instructions_file}", "To try no skill at all, use `without_skill: true`."
        )
    variant = tuned.replace(files=candidate.files, executable=candidate.executable)
    return FrozenVariant(variant, summary, candidate.digest, proposal, edit)


def _edit(
    workspace: Workspace, target: Target, subject: Subject, fields: Node, folder: Path
) -> tuple[str, Edit | None]:
    given = [key for key in _TEXTS if fields.get(key).value not in (None, False)]
    if len(given) > 1:
        fields.fail(f"{' and '.join(given)} exclude each other", "Keep one of them.")
    if given == ["proposal"]:
        return fields.get("proposal").text(), _of_proposal(
            workspace, target, subject, fields.get("proposal").text()
        )
    if given == ["append"]:
        addition = fields.get("append").text().lstrip("\n").rstrip()
        return f"append: {addition}", edit_sources.appended(workspace.inventory, subject, addition)
    if given == ["path"]:
        return f"from {fields.get('path').text()}", _of_path(workspace, subject, fields.get("path"), folder)
    if given == ["files"]:
        texts = {name: ProposedFile(it.text().encode()) for name, it in fields.get("files").pairs()}
        return f"with its own {', '.join(texts)}", _replacing(workspace, subject, texts, fields.get("files"))
    return "without the skill" if given else "as it stands", None


def _of_proposal(workspace: Workspace, target: Target, subject: Subject, id: str) -> Edit:
    record = record_about(workspace, target, ProposalRecord, id)
    edit = record.edit
    restate = f"apex improve-skill {subject.path} --supersedes {id}"
    if edit is None:
        raise ApexError(
            f"{id} carries no edit, so there is nothing to try.", f"Add one: `{restate} --append TEXT`."
        )
    if subject.digest == edit.digest:
        raise ApexError(
            f"{target.name} already has the edit of {id}, so there is no baseline to compare it with.",
            f"The proposal keeps the edit. Set yours aside (`git stash -u -- {subject.path}`), then rerun.",
        )
    if subject.digest != record.subject.digest:
        raise ApexError(f"{target.name} has changed since {id} was filed.", f"Restate its edit: `{restate}`.")
    return edit


def _of_path(workspace: Workspace, subject: Subject, node: Node, folder: Path) -> Edit | None:
    """A copy of the skill's folder, or a file that replaces its instructions."""
    place = folder / node.text()
    proposed: dict[str, ProposedFile]
    if subject.kind == "process":
        from apex_refinery.processes.experiment.variants import files_at

        files, proposed = files_at(subject, place, node), {}
    elif place.is_dir() and subject.kind == "skill" and loose.skill_file_in(place):
        files, proposed = (
            {name: place / name for name in loose.own_files(place)},
            dict.fromkeys(subject.hashes, ProposedFile(None)),
        )
    elif place.is_file():
        files, proposed = {workspace.inventory.instructions(subject)[len(subject.prefix) :]: place}, {}
    else:
        node.fail("it is not a folder with a SKILL.md, nor a file", "Give its path from the experiment file.")
    for name, file in files.items():
        try:
            data = read_bytes(file, limits.EDIT_BYTES)
        except Unreadable as error:
            node.fail(f"{name} cannot be used: {error}")
        proposed[name] = ProposedFile(data, bool(file.stat().st_mode & 0o100))
        if content_hash(data) == subject.hashes.get(name):
            del proposed[name]
    return _replacing(workspace, subject, proposed, node) if proposed else None


def _replacing(workspace: Workspace, subject: Subject, proposed: dict[str, ProposedFile], node: Node) -> Edit:
    edit = describe_edit("variant", subject, edit_sources.reader(workspace.inventory, subject), proposed)
    if was_redacted(edit):
        node.fail("what it adds to the skill holds a credential", "Take it out. A variant may hold none.")
    return edit
