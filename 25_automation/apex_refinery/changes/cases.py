"""`apex cases add`, `import` and `list`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from apex_refinery.changes.case_sets import LocatedCase, case_from_fields, on_record, subject_cases
from apex_refinery.changes.proposals.records import id_stem, named_by_content, record_about
from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common import checkout_link
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import find_secrets, redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import Case, LeftOutCase, Role, set_hash, split
from apex_refinery.engine.check_types.table import as_smoke_test, why_not_gradable
from apex_refinery.engine.values import digest, text_or_none, to_json
from apex_refinery.repository.changes import ChangeDraft, NewRecord, save_change, will_commit
from apex_refinery.repository.record_types import CaseRecord, ProposalRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.case_files import SubjectCases, cases_in_named_files
from apex_refinery.repository.subjects.names import UnknownSubject
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.ungoverned import open_skills
from apex_refinery.repository.workspace import Workspace, open_workspace

_ADD_A_CHECK = "Add a check, or have people rate it with `grading: human`."


class CaseOptions(Struct):
    proposal: str | None = None
    role: Role | None = None
    commit: bool | None = None
    dry_run: bool = False


class AddedCases(Struct):
    skill: str
    ids: list[str]
    """The new records. A case that is already on record as it is adds none."""
    unchanged: int
    replaced: list[str]
    commit: str | None
    left_out: int = 0
    """The cases that could not be read, and so were not added."""
    warnings: list[str] = []


class CaseRow(Struct):
    id: str
    role: str
    split: str
    checks: str
    origin: str
    proposal: str | None
    prompt: str
    runnable: bool = True
    why_not: str | None = None


class CaseList(Struct):
    skill: str
    set_hash: str
    """Of the standing cases, without those that belong to a proposal."""
    cases: list[CaseRow]
    notes: list[str] = []
    """On what the files hold that was not read."""


def add_case(
    folder: Path, skill: str, fields: dict[str, Any], options: CaseOptions, notify: Notify
) -> AddedCases:
    """`fields` are those of a case in `cases.yaml`. A proposal's regression test is the default rubric."""
    with open_workspace(folder, notify, to_write=True, dry_run=options.dry_run) as workspace:
        target = resolve_skill(workspace, skill, folder)
        proposal = options.proposal
        test = proposal and record_about(workspace, target, ProposalRecord, proposal).regression_test
        if not fields.get("assert") and "should_trigger" not in fields:
            if not test:
                raise ApexError("The case has no check.", "Add one, such as --assert 'contains:TEXT'.")
            notify(
                "With no --assert, the proposal's regression test is the rubric, so the case needs a judge."
            )
            fields = {**fields, "assert": [{"type": "llm-rubric", "value": test}]}
        case = case_from_fields(fields, folder, Path(folder.anchor))
        case = case if "id" in fields else case.replace(id=f"case-{digest(case)[:8]}")
        recorded = list(on_record(workspace, target))
        return _file(workspace, target, recorded, [redacted_case(case, notify)], options, notify)


def import_cases(
    folder: Path,
    skill: str,
    paths: Sequence[Path],
    template: str | None,
    options: CaseOptions,
    notify: Notify,
) -> AddedCases:
    with open_workspace(folder, notify, to_write=True, dry_run=options.dry_run) as workspace:
        target = resolve_skill(workspace, skill, folder)
        named = [folder / path for path in paths]
        found = cases_in_named_files(named, workspace.repository.root, target.name, template)
        # Files often number their cases alike, so only a case that asks the same thing replaces one.
        recorded = list(on_record(workspace, target))
        asked = {it.case.id: it.case.turns for it in recorded}
        cases = [redacted_case(each.case, notify) for each in found.cases]
        cases = [
            it if asked.get(it.id, it.turns) == it.turns else it.replace(id=f"{it.id}-{digest(it.turns)[:6]}")
            for it in cases
        ]
        warnings = [redact(warning) for warning in _import_warnings(found)]
        for warning in warnings:
            notify(one_line(warning))
        added = _file(workspace, target, recorded, cases, options, notify)
        return added.replace(left_out=len(found.left_out), warnings=warnings)


def _import_warnings(found: SubjectCases) -> Iterator[str]:
    yield from (f"Left out {case}. {case.remedy}".strip() for case in found.left_out)
    for located in found.cases:
        if not located.case.checks:
            yield f"{located.case.id} ({located.origin}) has no check, so any answer passes. {_ADD_A_CHECK}"
        elif reason := why_not_gradable(located.case):
            yield f"No test can run {located.case.id} ({located.origin}): {reason}. {_ADD_A_CHECK}"
    yield from (f"{note}." for note in found.notes)


def list_cases(folder: Path, skill: str, notify: Notify) -> CaseList:
    """It needs no `init`. Where a governed repository knows the skill, or a copy of it, that comes first."""
    if checkout_link.governed_root(str(folder)):
        with suppress(UnknownSubject), open_workspace(folder, notify) as workspace:
            return cases_of(workspace, resolve_skill(workspace, skill, folder))
    with open_skills(folder, notify, [skill]) as workspace:
        return cases_of(workspace, resolve_skill(workspace, skill, folder))


def cases_of(workspace: Workspace, target: Target) -> CaseList:
    workspace.records.require_readable()
    standing = subject_cases(workspace, target)
    proposed = (it for it in on_record(workspace, target) if it.proposal and not it.is_protected)
    rows = [*map(_row, (*standing.cases, *proposed)), *map(_left_out_row, standing.left_out)]
    notes = [redact(str(note)) for note in standing.notes]
    return CaseList(target.name, set_hash(it.case for it in standing.cases), rows, notes)


def _left_out_row(case: LeftOutCase) -> CaseRow:
    why, prompt = (
        redact(f"{case.why_not.rstrip('.')}. {case.remedy}".strip()),
        one_line(redact(case.prompt), 200),
    )
    origin = f"{case.origin}:{case.line}" if case.line else case.origin
    return CaseRow(case.id, "", "", "", origin, None, prompt, False, why)


def _row(located: LocatedCase) -> CaseRow:
    case = located.case
    side = "held-out" if split([case]).held_out else "tuning"
    checks = ", ".join(dict.fromkeys(check.name for check in case.checks)) or "none: any answer passes"
    role, prompt = "protected" if located.is_protected else case.role, one_line(redact(case.prompt), 200)
    row = CaseRow(case.id, role, side, checks, located.origin, located.proposal, prompt)
    reason = why_not_gradable(as_smoke_test(case))
    return row.replace(runnable=False, why_not=f"{reason}. {_ADD_A_CHECK}") if reason else row


def _file(
    workspace: Workspace,
    target: Target,
    recorded: list[LocatedCase],
    cases: list[Case],
    options: CaseOptions,
    notify: Notify,
) -> AddedCases:
    repository = workspace.repository
    commit = will_commit(repository, options.commit, dry_run=options.dry_run)
    require_sound_repository(workspace, "case")
    if options.proposal:
        record_about(workspace, target, ProposalRecord, options.proposal)
    role: Role | None = options.role or ("regression" if options.proposal else None)
    present = {(it.case.id, it.proposal): it for it in recorded}
    protected = [it for it in present.values() if it.is_protected]
    records, replaced = list[NewRecord](), list[str]()
    for case in (case.replace(role=role or case.role) for case in cases):
        earlier = present.get((case.id, options.proposal))
        if earlier is None or earlier.case != case:
            _require_unprotected(protected, case)
            older = earlier.origin if earlier else None
            records.append(case_record(workspace, target, case, options.proposal, older))
            replaced += [case.id] if earlier else []
    saved = None
    if records:
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=options.dry_run)
        title = f"add {count(len(records), 'case')} for {id_stem(target.name)}"
        draft = ChangeDraft("cases", title, title[0].upper() + title[1:], target.about.path, records)
        saved = save_change(repository, draft, notify, commit=commit, dry_run=options.dry_run)
    ids = [record.id for record in records]
    return AddedCases(target.name, ids, len(cases) - len(records), replaced, saved.commit if saved else None)


def _require_unprotected(protected: Iterable[LocatedCase], case: Case) -> None:
    for located in protected:
        if located.case.id == case.id and located.case != case.replace(role=located.case.role):
            raise Refusal(
                f"The case {case.id} is protected: a promotion made it permanent.",
                f"Use another id, or retire it: `apex approve {located.origin} --retire --reason TEXT`.",
            )


def case_record(
    workspace: Workspace, target: Target, case: Case, proposal: str | None, older: str | None
) -> NewRecord:
    stated = {key: it for key, it in to_json(case).items() if it not in (None, "", {})}
    fields = {"id": case.id, "role": case.role} | stated
    # A case outlives edits of its skill, so it holds no digest.
    record = CaseRecord(target.about.replace(digest=None), proposal, older, fields)
    return named_by_content(workspace.repository, "CASE", target.name, record)


def redacted_case(case: Case, notify: Notify) -> Case:
    """A secret in a check is refused: redacted, the check would pass or fail for the wrong reason."""
    written = to_json(case)
    binary = (
        data.decode("latin-1").replace("\0", "") for data in case.files.values() if text_or_none(data) is None
    )
    if _scrubbed(written["checks"]) != written["checks"] or any(map(find_secrets, binary)):
        raise ApexError(
            f"A check or a binary file of {redact(case.id)} holds something that looks like a secret.",
            "Records hold no secrets. Check for its shape with `regex`, or keep the case in a `cases:` file.",
        )
    if (safe := _scrubbed(written)) != written:
        notify(f"The case {safe['id']} held something that looks like a secret. It is redacted.")
    return Case.from_json(safe)


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "base64" else _scrubbed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item) for item in value]
    return redact(value) if isinstance(value, str) else value
