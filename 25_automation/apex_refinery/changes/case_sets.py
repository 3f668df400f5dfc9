"""A subject's cases: those in its own files, those on record, and its proposals' regression tests."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from apex_refinery.changes.proposals.targets import Target, keys_of
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import count, listed, one_line
from apex_refinery.engine.case_formats.native import read_native_case
from apex_refinery.engine.cases.case import Case, content_of
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.spec import explained
from apex_refinery.repository.record_types import CaseRecord, ProposalRecord
from apex_refinery.repository.subjects.case_files import LocatedCase as LocatedCase
from apex_refinery.repository.subjects.case_files import SubjectCases, cases_in_files
from apex_refinery.repository.subjects.case_files import distinct as distinct
from apex_refinery.repository.suites import live_case_records
from apex_refinery.repository.workspace import Workspace


def on_record(workspace: Workspace, target: Target) -> Iterator[LocatedCase]:
    """A protected case stays, whatever supersedes it, until it is retired."""
    protected = workspace.records.decisions.protected_cases
    for facts in live_case_records(workspace.records, keys_of(workspace, target)):
        case = Case.from_json(workspace.repository.read_record(CaseRecord, facts.id).case)
        yield LocatedCase(case, facts.id, facts.proposal, facts.id in protected)


def permanent_cases(workspace: Workspace, target: Target) -> list[LocatedCase]:
    """The regression cases of promoted proposals. Every experiment on the subject runs them."""
    if not workspace.records.decisions.protected_cases:
        return []
    protected = (it for it in on_record(workspace, target) if it.is_protected)
    return [it.replace(case=it.case.replace(role="regression"), proposal=None) for it in protected]


def in_own_files(workspace: Workspace, target: Target) -> SubjectCases:
    return cases_in_files(workspace.inventory, target.subject) if target.subject else SubjectCases()


def subject_cases(workspace: Workspace, target: Target) -> SubjectCases:
    """What every experiment on the subject may use, and what cannot run.

    A proposal's cases are its own until it is promoted.
    """
    recorded = (it for it in on_record(workspace, target) if it.proposal is None)
    own = in_own_files(workspace, target)
    return own.replace(cases=distinct([*permanent_cases(workspace, target), *recorded, *own.cases]))


def standing_cases(workspace: Workspace, target: Target) -> list[LocatedCase]:
    return subject_cases(workspace, target).cases


def rest_of_suite(workspace: Workspace, target: Target, chosen: Sequence[Case]) -> list[Case]:
    """What must run beside `chosen` for a result to be evidence. Their ids differ from those of `chosen`."""
    roles = {(content_of(case), role) for case in chosen for role in (case.role, "normal", "boundary")}
    suite = workspace.suites.of(str(target.about.path)).cases
    rest = (it.case for it in suite if (it.content, it.case.role) not in roles)
    taken = {case.id for case in chosen}
    renamed = (it.replace(id=f"{it.id}-{content_of(it)[:6]}") if it.id in taken else it for it in rest)
    return [it.case for it in distinct(LocatedCase(case, "") for case in renamed)]


def left_out_notes(stated: SubjectCases, unrunnable: Mapping[str, str]) -> list[str]:
    """`unrunnable` gives reasons by case id. The notes are stored with the result, among its warnings."""
    ids_by_reason: dict[str, list[str]] = {}
    unread = ((it.id, f"{it.origin}: {it.why_not}. {it.remedy}".strip()) for it in stated.left_out)
    for id, reason in (*unread, *sorted(unrunnable.items())):
        ids_by_reason.setdefault(reason, []).append(id)
    lines = [f"Left out {listed(ids, 5)}: {reason}" for reason, ids in ids_by_reason.items()]
    total = count(sum(map(len, ids_by_reason.values())), "case")
    summary = [f"{total} could not run, and no such case counts as a pass."] if lines else []
    return [one_line(redact(it), 400) for it in (*summary, *lines[:10], *map(str, stated.notes[:10]))]


def regression_cases(
    workspace: Workspace, target: Target, proposal: str, known: list[LocatedCase] | None = None
) -> list[LocatedCase]:
    """The cases added for a proposal or its drafts, or else those that its regression test gives."""
    known = standing_cases(workspace, target) if known is None else known
    lineage = workspace.records.drafts_of(proposal)
    if added := [it for it in on_record(workspace, target) if it.proposal in lineage]:
        oldest_first = sorted(added, key=lambda it: -lineage.index(str(it.proposal)))
        return list({it.case.id: it for it in oldest_first}.values())
    test = workspace.repository.read_record(ProposalRecord, proposal).regression_test or ""
    names = {line.strip() for line in test.split("\n")}
    cases = [it.case for it in known if it.case.id in names] or _inline_case(workspace, proposal, test)
    return [LocatedCase(case.replace(role="regression"), proposal, proposal) for case in cases]


def case_from_fields(fields: dict[str, object], folder: Path, root: Path, origin: str = "") -> Case:
    """From the keys of a case in `cases.yaml`. Its paths start at `folder`, and must stay in `root`."""
    with explained(origin):
        return read_native_case(fields, CaseFile(folder / "cases.yaml", "", root))


def _inline_case(workspace: Workspace, proposal: str, test: str) -> list[Case]:
    try:
        fields = yaml_io.load_as_spelled(test)
    except Unreadable:
        return []
    if not (isinstance(fields, dict) and fields.keys() & {"prompt", "conversation"} and "assert" in fields):
        return []
    root = workspace.repository.root
    return [case_from_fields(fields, root, root, f"The regression test of {proposal}")]
