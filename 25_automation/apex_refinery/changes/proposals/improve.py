"""`apex improve-skill`: file a proposal, and never touch the skill."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.changes.proposals.context import ContextPacket, compile_context
from apex_refinery.changes.proposals.conversion import Conversion, start_conversion
from apex_refinery.changes.proposals.records import Authored, author_content, author_mistake, author_proposal
from apex_refinery.changes.proposals.request import ProposalRequest, parse_request
from apex_refinery.changes.proposals.targets import Target, home_of, resolve_target, scope_of, to_type
from apex_refinery.checks import check
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.record_types import ContextRef
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.transaction import changed_underneath
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace, open_workspace


class ImproveOptions(Struct):
    persona: str | None = None
    commit: bool | None = None
    dry_run: bool = False
    mistake_only: bool = False


class FiledRecord(Struct):
    id: str
    path: str
    commit: str | None
    created: bool
    subject: str
    missing: list[str]
    supersedes: str | None
    branch: str | None = None
    files: Mapping[str, str] = {}
    """What was written, or in a dry run would be, by path."""
    views: tuple[str, ...] = ()


class Improved(Struct):
    target: str
    filed: list[FiledRecord]
    """Empty where a scope holds no unaddressed mistake."""
    findings: list[Finding]


class _ProposalJob(Struct):
    target: Target
    authored: Authored
    context: ContextPacket
    conversion: Conversion | None = None


def improve_skill(
    folder: Path, given: Mapping[str, Any], options: ImproveOptions, notify: Notify
) -> Improved:
    home = home_of(given.get("target"), folder, notify)
    with open_workspace(home, notify, to_write=True, dry_run=options.dry_run) as workspace:
        repository = workspace.repository
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        conversion = None if options.mistake_only else start_conversion(workspace, given.get("supersedes"))
        check.require_sound_repository(workspace, "proposal")
        given = conversion.filled(workspace, given) if conversion else given
        request = parse_request(given, repository.schema(repository.at(layout.REQUEST_SCHEMA)))
        if request.had_secrets:
            notify("The input held something that looks like a secret. It is redacted.")
        target = resolve_target(workspace, request.target, folder)
        # Everything is authored before anything is written, so bad input leaves no trace.
        jobs = [_job(workspace, *it, options, notify) for it in _requests(workspace, target, request)]
        jobs = [_converting(workspace, it, conversion, request) for it in jobs] if conversion else jobs
        if require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=options.dry_run):
            workspace.forget_views()
        results = check.run_gates(workspace, [gate for gate in check.GATES if gate not in check.NEED_A_BASE])
        filed = [_file(workspace, job, results, options.replace(commit=commit), notify) for job in jobs]
        # The gates ran before the write, so drop their findings about the proposals that it superseded.
        superseded = {it.supersedes for it in filed if it.created}
        findings = check.report_of(workspace, results).findings
        return Improved(target.name, filed, [it for it in findings if stem_of(it.path) not in superseded])


def _requests(
    workspace: Workspace, target: Target, request: ProposalRequest
) -> list[tuple[Target, ProposalRequest]]:
    """The request itself or, where it names no failure, one for each group of similar mistakes in scope."""
    if (request.failure or request.supersedes or request.mistakes) and not request.group:
        return [(target, request)]
    from apex_refinery.changes.proposals.groups import alike, open_groups
    from apex_refinery.changes.proposals.ledger_drafts import ledger_drafts

    if request.group:
        mistakes = dict.fromkeys([*alike(workspace.records, request.group), *request.mistakes])
        return [(target, request.replace(mistakes=tuple(mistakes)))]
    scope = scope_of(workspace, target)
    about = ((scope.get(group.subject), group.ids) for group in open_groups(workspace.records))
    drafts = [(each, ProposalRequest(request.target, mistakes=ids)) for each, ids in about if each]
    drafts += ledger_drafts(workspace, scope)
    if request.given() or (target.subject and not drafts):
        raise ApexError(
            f"No failure is given for {target.name}.",
            "Say what went wrong with --failure TEXT, or give a failed test with --from-junit FILE.",
        )
    return drafts


def _job(
    workspace: Workspace, target: Target, request: ProposalRequest, options: ImproveOptions, notify: Notify
) -> _ProposalJob:
    if options.mistake_only:
        authored = author_mistake(workspace, target, request)
    else:
        authored = author_proposal(workspace, target, request, notify)
    context = compile_context(workspace, target, persona=options.persona, task=authored.content.failure)
    return _ProposalJob(target, authored, context)


def _converting(
    workspace: Workspace, job: _ProposalJob, conversion: Conversion, request: ProposalRequest
) -> _ProposalJob:
    conversion.require_about(workspace, job.target)
    content = job.authored.content.replace(supersedes=conversion.id)
    return job.replace(
        authored=author_content(workspace, job.target, content, request.id), conversion=conversion
    )


def _file(
    workspace: Workspace,
    job: _ProposalJob,
    results: dict[str, list[Finding]],
    options: ImproveOptions,
    notify: Notify,
) -> FiledRecord:
    repository, (id, content, records), subject = workspace.repository, job.authored, job.target.subject
    path = repository.path_of("mistake" if options.mistake_only else "proposal", id)
    missing = [] if options.mistake_only else content.missing
    typed = to_type(workspace, job.target)
    if not records:
        commit = repository.worktree.ask("--literal-pathspecs", "rev-list", "-1", "HEAD", "--", path)
        return FiledRecord(id, path, commit or None, False, typed, missing, content.supersedes)
    draft = ChangeDraft(
        action="mistake" if options.mistake_only else "propose",
        title=f"{'note' if options.mistake_only else 'propose'} {id}",
        summary=one_line(content.failure, 120),
        subject=memory_key(content.subject),
        records=records,
        checks=check.outcomes(results),
        context=ContextRef(job.context.id, job.context.target_agent),
        verify=lambda: _require_unchanged(workspace, subject),
    )
    if job.conversion:
        draft.adopts, draft.edits = list(job.conversion.adopts), job.conversion.adopts
    saved = save_change(repository, draft, notify, commit=bool(options.commit), dry_run=options.dry_run)
    files = {path: data.decode() for path, data in saved.files.items()}
    described = (typed, missing, content.supersedes, saved.branch, files, tuple(saved.views))
    return FiledRecord(id, path, saved.commit, not options.dry_run, *described)


def _require_unchanged(workspace: Workspace, subject: Subject | None) -> None:
    workspace.files.forget()
    if subject and (now := workspace.inventory.same_subject(subject)) != subject:
        differing = sorted(set(subject.hashes.items()) ^ set(now.hashes.items() if now else ()))
        raise changed_underneath(subject.prefix + differing[0][0])
