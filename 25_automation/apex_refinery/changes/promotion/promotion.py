"""`apex promote`: apply exactly the approved bytes."""

import hashlib
import shlex
from collections.abc import Sequence
from pathlib import Path

from apex_refinery.changes.authority import Authority, authorise
from apex_refinery.changes.promotion import candidates, proven, rewrites, skill_tests
from apex_refinery.changes.promotion.candidates import PreparedPromotion
from apex_refinery.checks.check import outcomes, require_sound_repository
from apex_refinery.checks.gates.lint import lint_errors
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.changes import ChangeDraft, will_commit
from apex_refinery.repository.deployment import Rollout
from apex_refinery.repository.policy import capabilities
from apex_refinery.repository.record_types import Acceptance, ManifestVersion, ProposalRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import changed_names
from apex_refinery.repository.subjects.manifests import VersionBump
from apex_refinery.repository.subjects.past import PastVersions, successor
from apex_refinery.repository.workspace import Workspace, open_workspace


class PromoteOptions(Struct):
    expect_baseline: str | None = None
    expect_candidate: str | None = None
    expect_evidence: tuple[str, ...] = ()
    """Digests of experiments that the approval must cite."""
    idempotency_key: str | None = None
    commit: bool | None = None
    dry_run: bool = False
    needs_person: bool = False
    """Refuse where approval is only left to the git host."""


class Promoted(Struct):
    id: str
    """Of the change record."""
    proposal: str
    skill: str
    digest: str | None
    approval: str | None
    cases: list[str]
    created: bool = False
    commit: str | None = None
    branch: str | None = None
    files: tuple[str, ...] = ()
    manifests: tuple[ManifestVersion, ...] = ()
    tests: int = 0


def promote(folder: Path, typed: str, options: PromoteOptions, notify: Notify) -> Promoted:
    with open_workspace(folder, notify, to_write=True, dry_run=options.dry_run) as workspace:
        repository, id = workspace.repository, candidates.find_proposal(workspace, typed)
        if earlier := _done_before(workspace, id, options):
            return earlier
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        require_sound_repository(workspace, "change")
        record = repository.read_record(ProposalRecord, id)
        candidates.require_approvable(workspace, record)
        prepared = candidates.prepare(workspace, record)
        candidates.require_no_activation(prepared)
        evidence = [it.digest for it in prepared.change.evidence()]
        _require_expected(options, prepared.change.baseline, prepared.after.digest, evidence)
        authority = _authority(prepared, prepared.version_bumps(), notify, needs_person=options.needs_person)
        return apply_promotion(prepared, authority, options.replace(commit=commit), notify)


def apply_promotion(
    prepared: PreparedPromotion, authority: Authority, options: PromoteOptions, notify: Notify
) -> Promoted:
    """The caller holds the lock, and has settled `options.commit`."""
    workspace, bumps, commit = prepared.change.workspace, prepared.version_bumps(), bool(options.commit)
    draft = _draft(prepared, authority, bumps, options, commit=commit)
    tests = 0 if options.dry_run else _require_passing_tests(prepared, notify)
    draft.checks = outcomes({"lint": [], **({"tests": []} if tests else {})})
    rollout = Rollout(workspace, draft, prepared.before, prepared.after, notify, commit, options.dry_run)
    saved = rewrites.save_and_deploy(rollout)
    return _result(saved.change, authority.accepted).replace(
        created=not options.dry_run,
        commit=saved.commit,
        branch=saved.branch,
        files=tuple(draft.edits),
        manifests=tuple(rewrites.manifest_versions(bumps)),
        tests=tests,
    )


def _result(id: str, accepted: Acceptance) -> Promoted:
    approval = accepted.approval or None
    return Promoted(id, accepted.proposal, accepted.name, accepted.digest, approval, accepted.cases)


def _hashed(key: str | None) -> str | None:
    return None if key is None else hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()


def _done_before(workspace: Workspace, proposal: str, options: PromoteOptions) -> Promoted | None:
    """With the same key, even a promotion that was since rolled back is not made again."""
    records, key = workspace.records, _hashed(options.idempotency_key)
    decisions = records.decisions
    keyed = [id for id in decisions.promotions if key and records.changes[id].idempotency_key == key]
    for id in keyed or [id for id, it in decisions.standing.items() if it.proposal == proposal]:
        accepted = decisions.promotions[id]
        if accepted.proposal != proposal:
            raise Refusal(f"This idempotency key promoted {accepted.proposal}.", "Use a new key.")
        if approval := records.approvals.get(accepted.approval):
            cited = [it.digest for it in approval.evidence]
            _require_expected(options, approval.subject.digest, accepted.digest, cited)
        return _result(id, accepted)
    return None


def _require_expected(
    options: PromoteOptions, baseline: str | None, candidate: str | None, evidence: list[str]
) -> None:
    expectations: list[tuple[str, str | None, Sequence[str | None]]] = [
        ("baseline", options.expect_baseline, [baseline]),
        ("candidate", options.expect_candidate, [candidate]),
        *(("evidence", it, evidence) for it in options.expect_evidence),
    ]
    for name, expected, actual in expectations:
        if expected is not None and f"sha256:{expected.removeprefix('sha256:')}" not in actual:
            raise Refusal(
                f"The {name} is {' and '.join(map(str, actual)) or 'absent'}, not {one_line(expected, 80)}.",
                "Look at the proposal again with `apex approve PROPOSAL --dry-run`.",
            )


def _authority(
    prepared: PreparedPromotion, bumps: list[VersionBump], notify: Notify, *, needs_person: bool
) -> Authority:
    change, before = prepared.change, prepared.before
    growth = capabilities.growth(before.subject.entry_name, before.content, prepared.after)
    manifests = rewrites.manifest_versions(bumps)
    authority = authorise(change, f"apex approve {change.accepted.proposal}", growth, manifests)
    approval = change.workspace.records.approvals.get(authority.accepted.approval)
    if needs_person and not (approval and approval.method == "person"):
        raise Refusal(
            f"No person has approved {change.accepted.proposal}. An agent cannot leave it to the git host.",
            f"A person approves it with `apex approve {change.accepted.proposal}`.",
        )
    if authority.records:
        notify("Approval is left to the git host. Merge this through a pull request that needs a review.")
    elif approval and approval.manifests != manifests:
        notify("The plugin's version has moved since the approval, and is raised from where it is now.")
    return authority


def _draft(
    prepared: PreparedPromotion,
    authority: Authority,
    bumps: list[VersionBump],
    options: PromoteOptions,
    *,
    commit: bool,
) -> ChangeDraft:
    change, before, workspace = prepared.change, prepared.before, prepared.change.workspace
    proposal, path = change.accepted.proposal, change.accepted.path
    past = PastVersions(workspace.inventory, before.subject.kind, path)
    if not prepared.is_proven and past.kept(before.subject.digest) is None:
        raise Refusal(
            f"{path} is not committed as it stands, so this could not be rolled back.",
            "Commit it, then rerun.",
        )
    wanted = successor(prepared.source, prepared.after)
    if prepared.is_proven:
        # A skill at the root shares its folder with the whole repository.
        places = [path] if path != "." else changed_names(before.content, prepared.after)
        raised_by_hand = (
            it for it in rewrites.plugin_version_bumps(workspace, before.subject) if it not in bumps
        )
        places += [it.path for it in raised_by_hand]
        own = proven.uncommitted_files(workspace, places) if commit else {}
        edits = own | rewrites.file_rewrites(prepared.source, wanted)
    else:
        edits = rewrites.over_the_working_tree(past, before, wanted)
    edits = rewrites.with_version_bumps(workspace, edits, bumps, commit=commit)
    known_errors = _known_lint_errors(prepared)
    return ChangeDraft(
        action="promote",
        title=f"promote {proposal}",
        summary=f"Promote {proposal}",
        subject=path,
        records=[*authority.records, *prepared.new_cases],
        accepts=[authority.accepted.replace(lint_errors=sorted(known_errors))],
        edits=edits,
        rests_on=[proposal, *(it.id for it in change.evidence()), authority.accepted.approval],
        override=authority.is_override,
        idempotency_key=_hashed(options.idempotency_key),
        verify=lambda: _require_no_new_lint_errors(prepared, known_errors),
    )


def _known_lint_errors(prepared: PreparedPromotion) -> set[str]:
    change, subject = prepared.change, prepared.before.subject
    known = {it for parent in change.parents for it in change.history[parent].lint_errors}
    if prepared.before.inventory is change.workspace.inventory:
        known.update(it for it, _ in lint_errors(change.workspace, [subject]).get(subject.entry, []))
    return known


def _require_no_new_lint_errors(prepared: PreparedPromotion, known: set[str]) -> None:
    """Runs once the candidate is written, so that lint sees its links and its neighbours."""
    change, subject = prepared.change, prepared.source.subject
    fresh = rewrites.require_digest(change.workspace, subject, prepared.after.digest)
    found = lint_errors(fresh, [subject]).get(subject.entry, [])
    if new := [f"{it.path}: {it.message} ({it.rule})" for key, it in found if key not in known]:
        restate = (
            f"apex improve-skill {shlex.quote(subject.path)} --supersedes {change.accepted.proposal} ..."
        )
        raise Refusal(
            "\n  ".join(["The candidate has new lint errors, so nothing was changed:", *new]),
            "Correct the edit, and run `apex prove` again."
            if prepared.is_proven
            else f"Correct the edit: `{restate}`.",
        )


def _require_passing_tests(prepared: PreparedPromotion, notify: Notify) -> int:
    given = (prepared.change.workspace, prepared.source.subject, prepared.after)
    commands = skill_tests.test_commands(*given)
    if commands:
        notify("Running the skill's tests on a copy of the candidate.")
    for failure in skill_tests.failures(*given, commands):
        raise Refusal(
            f"The skill's tests fail on the candidate, so nothing was changed. {failure}",
            "Correct the edit. `tests` in the subject's policy, in apex.yaml, says what is run.",
        )
    return len(commands)
