"""A subject's cases: those in its own files, those on record, and its proposals' regression tests."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from apex_refinery.changes.proposals.targets import Target, keys_of
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.engine.case_formats.native import read_native_case
from apex_refinery.engine.case_formats.reader import read_all
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.cases.discovery import own_case_files
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.spec import explained
from apex_refinery.engine.values import digest
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.record_types import CaseRecord, ProposalRecord
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace


class LocatedCase(Struct):
    case: Case
    origin: str
    """A record's id, or a path."""
    proposal: str | None = None
    is_protected: bool = False


def on_record(workspace: Workspace, target: Target) -> Iterator[LocatedCase]:
    """A protected case stays, whatever supersedes it, until it is retired."""
    keys, records = keys_of(workspace, target), workspace.records
    protected = records.decisions.protected_cases
    superseded = {case.supersedes for case in records.cases.values()} - protected.keys()
    gone = superseded | records.decisions.retired_cases | set(map(stem_of, records.redacted))
    for id, facts in records.cases.items():
        if memory_key(facts.subject) in keys and id not in gone:
            case = Case.from_json(workspace.repository.read_record(CaseRecord, facts.id).case)
            yield LocatedCase(case, facts.id, facts.proposal, facts.id in protected)


def permanent_cases(workspace: Workspace, target: Target) -> list[LocatedCase]:
    """The regression cases of promoted proposals. Every experiment on the subject runs them."""
    if not workspace.records.decisions.protected_cases:
        return []
    protected = (it for it in on_record(workspace, target) if it.is_protected)
    return [it.replace(case=it.case.replace(role="regression"), proposal=None) for it in protected]


def in_own_files(workspace: Workspace, target: Target) -> Iterator[LocatedCase]:
    subject, root = target.subject, workspace.repository.root
    for path in own_case_files(root / subject.prefix) if subject and kind_of(subject).is_folder else ():
        origin = path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
        yield from (LocatedCase(case, origin) for case in read_all([path], skill=target.name))


def standing_cases(workspace: Workspace, target: Target) -> list[LocatedCase]:
    """What every experiment on the subject may use. A proposal's cases are its own until it is promoted."""
    recorded = (it for it in on_record(workspace, target) if it.proposal is None)
    return distinct([*permanent_cases(workspace, target), *recorded, *in_own_files(workspace, target)])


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


def distinct(cases: Iterable[LocatedCase]) -> list[LocatedCase]:
    """Copies count once, the first one's role winning. A different case whose id is taken gains a suffix."""
    by_id: dict[str, LocatedCase] = {}
    for each in cases:
        case, earlier = each.case, by_id.get(each.case.id)
        if earlier and earlier.case.replace(role=case.role) != case:
            case = case.replace(id=f"{case.id}-{digest(case)[:6]}")
        by_id.setdefault(case.id, each.replace(case=case))
    return list(by_id.values())


def _inline_case(workspace: Workspace, proposal: str, test: str) -> list[Case]:
    try:
        fields = yaml_io.load_as_spelled(test)
    except Unreadable:
        return []
    if not (isinstance(fields, dict) and fields.keys() & {"prompt", "conversation"} and "assert" in fields):
        return []
    root = workspace.repository.root
    return [case_from_fields(fields, root, root, f"The regression test of {proposal}")]
