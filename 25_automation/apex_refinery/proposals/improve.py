"""`apex improve-skill`: file a proposal, and never touch the skill."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.errors import ApexError
from apex_refinery.base.findings import Finding
from apex_refinery.base.text import one_line
from apex_refinery.checks.check import (
    GATES,
    NEED_A_BASE,
    outcomes,
    report_of,
    require_sound_repository,
    run_gates,
)
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.proposals.authoring import Authored, author_mistake, author_proposal
from apex_refinery.proposals.context import ContextPacket, compile_context
from apex_refinery.proposals.request import Request, parse_request
from apex_refinery.proposals.targets import Target, home_of, resolve_target, scope_of, to_type
from apex_refinery.store import layout
from apex_refinery.store.changes import Draft, save_change, will_commit
from apex_refinery.store.items import stem_of
from apex_refinery.store.session import Notify
from apex_refinery.store.sync import require_views_in_sync
from apex_refinery.store.transaction import changed_underneath
from apex_refinery.store.views.memory import memory_key
from apex_refinery.subjects.subject import Subject


class Options(NamedTuple):
    persona: str | None = None
    commit: bool | None = None
    dry_run: bool = False
    mistake_only: bool = False


class Filed(NamedTuple):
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


class Improved(NamedTuple):
    target: str
    filed: list[Filed]
    """Empty where a scope holds no unaddressed mistake."""
    findings: list[Finding]


class _Job(NamedTuple):
    target: Target
    authored: Authored
    context: ContextPacket


def improve_skill(folder: Path, given: Mapping[str, Any], options: Options, notify: Notify) -> Improved:
    home = home_of(given.get("target"), folder, notify)
    with inspecting(home, notify, to_write=True, dry_run=options.dry_run) as inspection:
        repository = inspection.repository
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        require_sound_repository(inspection, "proposal")
        request = parse_request(given, repository.schema(repository.at(layout.REQUEST_SCHEMA)))
        if request.had_secrets:
            notify("The input held something that looks like a secret. It is redacted.")
        target = resolve_target(inspection, request.target, folder)
        # Everything is authored before anything is written, so bad input leaves no trace.
        jobs = [_job(inspection, *it, options, notify) for it in _requests(inspection, target, request)]
        if require_views_in_sync(
            repository, inspection.views, notify, commit=commit, dry_run=options.dry_run
        ):
            inspection.forget_views()
        results = run_gates(inspection, [gate for gate in GATES if gate not in NEED_A_BASE])
        filed = [_file(inspection, job, results, options._replace(commit=commit), notify) for job in jobs]
        return Improved(target.name, filed, _still_true(report_of(inspection, results).findings, filed))


def _requests(inspection: Inspection, target: Target, request: Request) -> list[tuple[Target, Request]]:
    """The request itself or, where it names no failure, one for each group of like mistakes in scope."""
    if (request.failure or request.supersedes or request.mistakes) and not request.group:
        return [(target, request)]
    from apex_refinery.proposals.groups import alike, open_groups

    if request.group:
        mistakes = dict.fromkeys([*alike(inspection.records, request.group), *request.mistakes])
        return [(target, replace(request, mistakes=tuple(mistakes)))]
    scope = scope_of(inspection, target)
    about = ((scope.get(group.subject), group.ids) for group in open_groups(inspection.records))
    drafts = [(each, Request(request.target, mistakes=ids)) for each, ids in about if each]
    if request.given() or (target.subject and not drafts):
        raise ApexError(
            f"No failure is given for {target.name}.",
            "Say what went wrong with --failure TEXT, or give a failed test with --from-junit FILE.",
        )
    return drafts


def _job(inspection: Inspection, target: Target, request: Request, options: Options, notify: Notify) -> _Job:
    if options.mistake_only:
        authored = author_mistake(inspection, target, request)
    else:
        authored = author_proposal(inspection, target, request, notify)
    context = compile_context(inspection, target, persona=options.persona, task=authored.content.failure)
    return _Job(target, authored, context)


def _file(
    inspection: Inspection, job: _Job, results: dict[str, list[Finding]], options: Options, notify: Notify
) -> Filed:
    repository, (id, content, records), subject = inspection.repository, job.authored, job.target.subject
    path = repository.path_of("mistake" if options.mistake_only else "proposal", id)
    missing = [] if options.mistake_only else content.missing
    typed = to_type(inspection, job.target)
    if not records:
        commit = repository.worktree.ask("--literal-pathspecs", "rev-list", "-1", "HEAD", "--", path)
        return Filed(id, path, commit or None, False, typed, missing, content.supersedes)
    draft = Draft(
        action="mistake" if options.mistake_only else "propose",
        title=f"{'note' if options.mistake_only else 'propose'} {id}",
        summary=one_line(content.failure, 120),
        subject=memory_key(content.subject),
        records=records,
        checks=outcomes(results),
        context={"id": job.context.id, "persona": job.context.target_agent},
        verify=lambda: _require_unchanged(inspection, subject),
    )
    saved = save_change(repository, draft, notify, commit=bool(options.commit), dry_run=options.dry_run)
    files = {path: data.decode() for path, data in saved.files.items()}
    described = (typed, missing, content.supersedes, saved.branch, files, tuple(saved.views))
    return Filed(id, path, saved.commit, not options.dry_run, *described)


def _require_unchanged(inspection: Inspection, subject: Subject | None) -> None:
    inspection.files.forget()
    if subject and (now := inspection.inventory.same_subject(subject)) != subject:
        differing = sorted(set(subject.hashes.items()) ^ set(now.hashes.items() if now else ()))
        raise changed_underneath(subject.prefix + differing[0][0])


def _still_true(findings: list[Finding], filed: list[Filed]) -> list[Finding]:
    """The gates ran before the write. What they said of a proposal that is now superseded is past."""
    superseded = {it.supersedes for it in filed if it.created}
    return [found for found in findings if stem_of(found.path) not in superseded]
