"""From a request to a proposal's or a mistake's files, under a deterministic name."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.changes.proposals.content import ProposalContent
from apex_refinery.changes.proposals.request import ProposalRequest
from apex_refinery.changes.proposals.targets import Target, keys_of
from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line, slug
from apex_refinery.repository import templates
from apex_refinery.repository.changes import NewRecord, render_record
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.record_types import Edit, MistakeRecord, ProposalRecord, StoredRecord
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.tombstones import TOMBSTONE
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace

_RUBRICS = {
    "correction": "The answer gives the user no cause for this correction: {}",
    "tool_error": "The request is carried out without running into this error: {}",
    "interruption": "The request is carried out without the step at which the user had to stop it: {}",
}


def _drafted_case(mistakes: Sequence[MistakeRecord]) -> str | None:
    """A regression case as inline YAML, from the prompt that led to a captured mistake."""
    for mistake in mistakes:
        captured = mistake.capture
        if captured and captured.kind in _RUBRICS and captured.prompt not in (None, TOMBSTONE):
            check = {"type": "llm-rubric", "value": _RUBRICS[captured.kind].format(mistake.failure)}
            case = {"id": captured.id.lower(), "prompt": captured.prompt, "assert": [check]}
            return yaml_io.dump(case).strip()
    return None


_ID_DIGITS = 8
_Filed = TypeVar("_Filed", ProposalRecord, MistakeRecord)


class Authored(NamedTuple):
    id: str
    content: ProposalContent
    records: list[NewRecord]
    """Empty where the same input is already on file."""


def author_content(
    workspace: Workspace, target: Target, content: ProposalContent, chosen_id: str | None = None
) -> Authored:
    fingerprint = content.fingerprint(chosen_id)
    for proposal in workspace.records.proposals.values():
        if proposal.fingerprint == fingerprint:
            return Authored(proposal.id, content, [])
    if newer := workspace.records.superseded_by.get(content.supersedes or ""):
        raise ApexError(
            f"{content.supersedes} is already superseded by {newer}.", f"Use --supersedes {newer}."
        )
    content = content.replace(
        adrs=_cited_adrs(workspace, content.adrs),
        supersedes=content.supersedes or _completed_draft(workspace, target, content),
    )
    unnamed = content.as_record().replace(fingerprint=fingerprint, id="PROP")
    # The files themselves are hashed, so one id is always the same bytes, whatever the templates say.
    text = "".join(record.text for record in _render(workspace.repository, unnamed))
    id = _free_id(workspace, chosen_id or _hashed_id("PROP", target.name, text), is_chosen=bool(chosen_id))
    return Authored(id, content, _render(workspace.repository, unnamed.replace(id=id)))


def author_mistake(workspace: Workspace, target: Target, request: ProposalRequest) -> Authored:
    if extra := sorted(request.given() - {"failure", "evidence", "source"}):
        raise ApexError(
            f"A mistake holds only a failure and its evidence, not {', '.join(extra)}.",
            "Leave out --mistake-only to file a proposal.",
        )
    content = ProposalContent.of(request, target.about)
    mistake = MistakeRecord(content.subject, content.source or "mistake", content.failure, content.evidence)
    record = named_by_content(workspace.repository, "MIS", target.name, mistake)
    return Authored(record.id, content, [] if record.id in workspace.records.mistakes else [record])


def named_by_content(
    repository: Repository, prefix: str, subject_name: str, record: StoredRecord
) -> NewRecord:
    id = _hashed_id(prefix, subject_name, render_record(repository, record.replace(id=prefix)).text)
    return render_record(repository, record.replace(id=id))


def author_proposal(
    workspace: Workspace, target: Target, request: ProposalRequest, notify: Notify
) -> Authored:
    about, edit = target.about, None
    if request.append or request.patch or request.from_worktree:
        digest, edit = _edit(workspace, target, request)
        about = about.replace(digest=digest)
    content = ProposalContent.of(request, about, edit)
    if request.supersedes:
        earlier = record_about(workspace, target, ProposalRecord, request.supersedes)
        if earlier.edit and target.subject and not edit:
            from apex_refinery.changes.proposals.restatement import carried_over

            start, edit = carried_over(workspace, target.subject, earlier, notify)
            content = content.replace(subject=about.replace(digest=start), edit=edit)
        content = content.building_on(earlier)
        if workspace.records.is_proven(earlier.id):
            content = content.with_gaps_marked()
    mistakes = [record_about(workspace, target, MistakeRecord, id) for id in request.mistakes]
    for mistake in mistakes:
        content = content.building_on(mistake)
    if not (content.regression_test or content.no_regression_test):
        content = content.replace(regression_test=_drafted_case(mistakes))
    if content.edit and target.subject:
        edit = edit_sources.with_reason(workspace.inventory, target.subject, content.edit, content.failure)
        content = content.replace(edit=edit)
    authored = author_content(workspace, target, content, request.id)
    if request.id and authored.id != request.id and authored.records:
        notify(f"{request.id} is taken, so this proposal is {authored.id}.")
    return authored


def _edit(workspace: Workspace, target: Target, request: ProposalRequest) -> tuple[str, Edit]:
    """The digest that the edit starts from, and the edit."""
    inventory, subject = workspace.inventory, target.subject
    if subject is None:
        raise ApexError(
            f"{target.name} is a {target.about.kind}, and only a skill can be edited.",
            "Name the skill, or describe the change with --patch-summary.",
        )
    if request.append:
        return subject.digest, edit_sources.appended(inventory, subject, request.append)
    if request.patch:
        return subject.digest, edit_sources.patched(inventory, subject, request.patch)
    committed, edit = edit_sources.from_worktree(inventory, subject)
    return committed.digest, edit


def record_about(workspace: Workspace, target: Target, wanted: type[_Filed], id: str) -> _Filed:
    kind = wanted.KIND
    if id not in (workspace.records.proposals if kind == "proposal" else workspace.records.mistakes):
        raise ApexError(f"Apex has filed no {kind} {id} here.", f"Run `apex list {kind}s` to see the ids.")
    record = workspace.repository.read_record(wanted, id)
    about = record.subject
    if about.name != target.name and memory_key(about) not in keys_of(workspace, target):
        raise ApexError(f"{id} is about {about.name}, not {target.name}.", "Check the id and the target.")
    return record


def _cited_adrs(workspace: Workspace, chosen: list[str]) -> list[str]:
    active = sorted({adr.id for _, adr in workspace.records.active_adrs})
    for id in chosen:
        if id not in active:
            raise ApexError(f"{one_line(id, 80)} is not an active ADR.", "Run `apex list adrs` to see them.")
    return sorted(set(chosen)) or active


def _completed_draft(workspace: Workspace, target: Target, content: ProposalContent) -> str | None:
    """Filing a failure again with more filled in supersedes the draft, with no flag needed."""
    opening = one_line(content.failure, 40).removesuffix("…")
    for draft in workspace.records.open_proposals:
        is_alike = memory_key(draft.subject) == memory_key(target.about) and draft.failure.startswith(opening)
        if is_alike and content.completes(workspace.repository.read_record(ProposalRecord, draft.id)):
            return draft.id
    return None


def _render(repository: Repository, proposal: ProposalRecord) -> list[NewRecord]:
    template = repository.at(layout.PROPOSAL_RENDERING)
    rendering = templates.render(template, repository.text_or_shipped(template), proposal.as_document())
    record = render_record(repository, proposal)
    return [record, record.replace(path=repository.path_of("proposal", record.id, ".md"), text=rendering)]


def _hashed_id(prefix: str, subject_name: str, text: str) -> str:
    return f"{prefix}-{id_stem(subject_name)}-{hashlib.sha256(text.encode()).hexdigest()[:_ID_DIGITS]}"


def id_stem(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name) else slug(name)


def _free_id(workspace: Workspace, wanted: str, *, is_chosen: bool) -> str:
    """A chosen id stays taken after a revert, so that it never comes to mean other bytes."""
    taken = {stem_of(item.path).casefold() for item in workspace.records.items["proposal"]}
    free = (id for id in _successors(wanted, is_chosen) if id.casefold() not in taken)
    return next(id for id in free if not (is_chosen and workspace.was_reverted(id)))


def _successors(id: str, counts_on: bool) -> Iterator[str]:
    """`PROP-x`, `PROP-x-2`, ...; or, where the user numbers them, `PROP-007`, `PROP-008`, ..."""
    yield id
    numbered = re.fullmatch(r"(.*[-_])(\d{1,6})", id) if counts_on else None
    stem, number, width = (numbered[1], int(numbered[2]), len(numbered[2])) if numbered else (f"{id}-", 1, 1)
    while True:
        number += 1
        yield f"{stem}{number:0{width}}"
