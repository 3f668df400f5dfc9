"""`apex init --upgrade`: take this version's copies, and keep the repository's own edits.

Going from light to full is an upgrade that takes every copy.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from apex_refinery import __version__
from apex_refinery.changes.direct_edits import first_records
from apex_refinery.changes.setup.light import full_settings, pinned_requirement
from apex_refinery.changes.setup.own_command import replace_own_command
from apex_refinery.changes.setup.scaffold import missing_files, workflow_files
from apex_refinery.changes.setup.three_way_merge import merged
from apex_refinery.changes.setup.tool_files import tool_files
from apex_refinery.checks.gates.structure import required_copies
from apex_refinery.checks.gates.truth import installed_paths
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import content_hash, file_hash, write_atomically
from apex_refinery.common.paths import relative
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.originals import Originals, read_originals, shipped_originals
from apex_refinery.repository.record_types import ChangeRecord
from apex_refinery.repository.records import unreadable_record
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace, open_workspace

Outcome = Literal["added", "replaced", "merged", "kept", "removed", "conflict"]
_CONFLICTS = "upgrade"  # The state folder that holds this version's copy of each conflicting file.


class UpgradeOptions(Struct):
    keep: Sequence[str] = ()
    install_from: str | None = None
    commit: bool | None = None
    dry_run: bool = False
    full: bool = False


class Upgraded(Struct):
    outcomes: dict[str, Outcome]
    """By path. With any conflict, nothing was changed."""
    new_versions: dict[str, str]
    """By the path of each conflict, where this version's copy is."""
    commit: str | None = None
    needs_approval: bool = False
    """Whether `check --base` will want the changed rules approved."""
    newly_governed: Sequence[str] = ()
    """The attached files that got their first record."""


class _FileUpgrade(Struct):
    outcome: Outcome
    data: bytes | None = None


def upgrade(folder: Path, options: UpgradeOptions, notify: Notify) -> Upgraded:
    with open_workspace(
        folder, notify, to_write=True, dry_run=options.dry_run, follows_link=False
    ) as workspace:
        repository = workspace.repository
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        repository.records.require_readable()
        before = read_originals(repository)
        if before and before.are_newer:
            raise ApexError(
                f"This repository has the copies of Apex {one_line(before.apex, 40)}, "
                f"and this is {__version__}.",
                "Upgrade apex-refinery.",
            )
        options = options.replace(commit=commit)
        to_full, install_from = options.full and repository.settings.light, options.install_from
        if to_full:
            repository = Repository(repository.worktree, {layout.SETTINGS: full_settings(repository)})
        is_light = repository.settings.light
        if before and not before.are_behind and not install_from:
            if before.partial == is_light:
                return _only_attached(workspace, options, notify)
            install_from = pinned_requirement(repository)
        for_ci = _for_ci(repository, install_from)
        copied = [*required_copies(repository), *(before.files if before else ())]
        after = shipped_originals(for_ci.get(layout.WORKFLOW), only=copied if is_light else None)
        plan = _plan(workspace, before, after, _kept(repository, folder, options.keep, after))
        originals, commands = replace_own_command(repository, notify, is_first=False)
        plan |= {path: _FileUpgrade("added", data) for path, data in originals.items()}
        plan |= {path: _FileUpgrade("replaced", it.data) for path, it in commands.items()}
        if conflicts := {path: it.data for path, it in plan.items() if it.outcome == "conflict"}:
            return Upgraded(_outcomes(plan), _set_aside(repository, conflicts, dry_run=options.dry_run))
        plan |= _command_copies(repository, plan) | _wheels(repository, plan, for_ci)
        if to_full:
            plan[layout.SETTINGS] = _FileUpgrade("replaced", repository.overrides[layout.SETTINGS].encode())
        if not plan and before == after:
            return _only_attached(workspace, options, notify)
        note = repository.at(layout.ORIGINALS)
        plan[note] = _FileUpgrade("replaced" if before else "added", after.as_bytes())
        added, appended = tool_files(workspace, notify)
        plan |= {path: _FileUpgrade("added", data) for path, data in added.items()}
        plan |= {path: _FileUpgrade("merged", it.data) for path, it in appended.items()}
        return _apply(workspace, plan, options, notify)


def _only_attached(workspace: Workspace, options: UpgradeOptions, notify: Notify) -> Upgraded:
    """The copies are up to date, but an attached file may still lack its first record."""
    return _apply(workspace, {}, options, notify) if first_records(workspace) else Upgraded({}, {})


def _for_ci(repository: Repository, install_from: str | None) -> dict[str, bytes]:
    """CI must judge with the version that writes the records."""
    if not repository.settings.workflow:
        return {}
    files, present = workflow_files(repository, install_from, afresh=True), repository.text(layout.WORKFLOW)
    if len(files) > 1 and present is not None and layout.VENDOR not in present:
        raise ApexError(
            f"{layout.WORKFLOW} installs Apex from outside the repository, and this version came from "
            "no address that CI could use.",
            "Say where CI gets this version: --install-from REQUIREMENT.",
        )
    return files


def _path_of(repository: Repository, place: str) -> str:
    return place if place == layout.WORKFLOW else repository.at(place)


def _kept(repository: Repository, cwd: Path, typed: Sequence[str], after: Originals) -> set[str]:
    known = {_path_of(repository, place) for place in after.files}
    kept = set()
    for path in typed:
        from_here = relative(cwd.resolve() / path, repository.root)
        if not (found := known & {path, from_here}):
            raise ApexError(
                f"--keep {one_line(path)} is not a file that Apex ships.",
                "Give a path that `apex init --upgrade --dry-run` lists.",
            )
        kept |= found
    return kept


def _plan(
    workspace: Workspace, before: Originals | None, after: Originals, kept: set[str]
) -> dict[str, _FileUpgrade]:
    repository, plan = workspace.repository, {}
    for place, shipped in after.files.items():
        path, original = _path_of(repository, place), before.files.get(place) if before else None
        present = repository.text(path)
        if present is None:
            plan[path] = _FileUpgrade("added", shipped.encode())
        elif shipped in (present, original):
            continue
        elif path in kept:
            plan[path] = _FileUpgrade("kept")
        elif (repository.root / path).is_symlink():
            plan[path] = _FileUpgrade("conflict", shipped.encode())
        elif present == original or (original is None and _is_unedited(workspace, path, present)):
            plan[path] = _FileUpgrade("replaced", shipped.encode())
        elif original is not None and (text := merged(place, original, present, shipped)):
            plan[path] = _FileUpgrade("kept") if text == present else _FileUpgrade("merged", text.encode())
        else:
            plan[path] = _FileUpgrade("conflict", shipped.encode())
    return plan


def _is_unedited(workspace: Workspace, path: str, text: str) -> bool:
    """Without the original, a change record's hash still tells an untouched copy."""
    changes = workspace.records.changes.values()
    writers = (it.id for it in changes if it.action in ("init", "restore", "upgrade"))
    hashes = (workspace.repository.read_record(ChangeRecord, id).laid.get(path) for id in writers)
    return content_hash(text.encode()) in hashes


def _command_copies(repository: Repository, plan: Mapping[str, _FileUpgrade]) -> dict[str, _FileUpgrade]:
    """An agent's copy follows its source, unless it is a link or somebody made it their own."""
    copies = {}
    for path, planned in plan.items():
        is_command = path.startswith(repository.at(layout.SLASH_COMMANDS))
        for copy in installed_paths(path) if is_command and planned.outcome != "added" else ():
            file, text = repository.root / copy, repository.text(copy)
            wanted = planned.data or repository.text_or_shipped(path).encode()
            if text is None or text.encode() == wanted or file.resolve() != file:
                continue
            if text == repository.text(path) or not repository.worktree.ignored([copy]):
                copies[copy] = _FileUpgrade("replaced", wanted)
    return copies


def _wheels(
    repository: Repository, plan: Mapping[str, _FileUpgrade], for_ci: Mapping[str, bytes]
) -> dict[str, _FileUpgrade]:
    """The repository holds the wheel that its workflow will name, and drops the one that it named."""
    was = repository.text(layout.WORKFLOW) or ""
    will_be = (plan.get(layout.WORKFLOW, _FileUpgrade("kept")).data or was.encode()).decode()
    files = (repository.root / repository.at(layout.VENDOR)).glob("apex_refinery-*.whl")
    vendored = {it.relative_to(repository.root).as_posix(): it.read_bytes() for it in files}
    wheels = {path: _FileUpgrade("removed") for path in vendored if path in was and path not in will_be}
    for path, data in for_ci.items():
        is_pinned = path not in vendored or content_hash(vendored[path]) not in will_be
        if path != layout.WORKFLOW and path in will_be and vendored.get(path) != data and is_pinned:
            wheels[path] = _FileUpgrade("replaced" if path in vendored else "added", data)
    return wheels


def _set_aside(repository: Repository, files: Mapping[str, bytes | None], *, dry_run: bool) -> dict[str, str]:
    if dry_run:
        return {}
    folder = repository.worktree.state_dir / _CONFLICTS
    for path, data in files.items():
        write_atomically(folder / path, data or b"")
    return {path: str(folder / path) for path in files}


def _apply(
    workspace: Workspace, plan: dict[str, _FileUpgrade], options: UpgradeOptions, notify: Notify
) -> Upgraded:
    repository, commit = workspace.repository, bool(options.commit)
    written = {path: it.data for path, it in plan.items() if it.outcome != "kept"}
    texts = {path: data.decode(errors="replace") for path, data in written.items() if data}
    upgraded = Repository(repository.worktree, texts)
    for item in upgraded.records.unreadable():
        raise Refusal(
            f"Nothing was upgraded, because of what the merged schemas say. {unreadable_record(item)}",
            "Merge that record's schema by hand, then rerun with `--keep` and its path.",
        )
    _require_committed(repository, [path for path in written if commit or plan[path].outcome == "added"])
    coming = {path: data for path, data in written.items() if data is not None}
    scaffold = missing_files(upgraded, coming, options.install_from, notify, is_first=False)
    plan |= {path: _FileUpgrade("added", data) for path, data in scaffold.files.items()}
    rewritten = [path for path in written if plan[path].outcome != "added"]
    to_full = layout.SETTINGS in plan
    title = "upgrade to the full layout" if to_full else f"upgrade to Apex {__version__}"
    draft = ChangeDraft(
        action="upgrade",
        title=title,
        summary=f"U{title[1:]}",
        accepts=first_records(workspace),
        laid={path: it.data or b"" for path, it in plan.items() if it.outcome == "added"},
        edits={path: Rewrite(written[path], file_hash(repository.root / path)) for path in rewritten},
        untracked=[*scaffold.untracked, *repository.worktree.ignored(rewritten)],
    )
    require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=options.dry_run)
    saved = save_change(_writer(repository, texts), draft, notify, commit=commit, dry_run=options.dry_run)
    if not options.dry_run:
        shutil.rmtree(repository.worktree.state_dir / _CONFLICTS, ignore_errors=True)
    is_strict = any(policy.needs_approval for policy in workspace.policies.stated)
    schemas = {kind.schema for kind in upgraded.catalog.values()}
    changes_rules = any(
        path in schemas and not (to_full and it.outcome == "added") for path, it in plan.items()
    )
    governed = [it.path for it in draft.accepts]
    return Upgraded(_outcomes(plan), {}, saved.commit, is_strict and changes_rules, governed)


def _writer(repository: Repository, texts: Mapping[str, str]) -> Repository:
    """The upgrade is recorded with the old templates, since `check --base` judges it by the old schemas."""
    new = (repository.at(layout.CATALOG), layout.SETTINGS)
    overrides = {path: text for path, text in texts.items() if path in new}
    if before := read_originals(repository):
        others = {place: it for place, it in before.files.items() if not place.startswith(layout.TEMPLATES)}
        overrides[repository.at(layout.ORIGINALS)] = before.replace(files=others).as_text()
    return Repository(repository.worktree, overrides)


def _require_committed(repository: Repository, paths: list[str]) -> None:
    """Edits that went into the upgrade's commit would be lost with its revert."""
    status = ("--no-optional-locks", "--literal-pathspecs", "status", "--porcelain", "-z", "--no-renames")
    for row in nul_split(repository.worktree.git(*status, "--", *paths)) if paths else ():
        raise Refusal(f"{row[3:]} has changes that are not committed.", "Commit or undo them, then rerun.")


def _outcomes(plan: Mapping[str, _FileUpgrade]) -> dict[str, Outcome]:
    return {path: plan[path].outcome for path in sorted(plan)}
