"""`apex init`: govern a git repository, or restore what a governed one lacks."""

import posixpath
from contextlib import nullcontext
from pathlib import Path

from apex_refinery.changes.direct_edits import acceptance, acceptances, uncommitted
from apex_refinery.changes.setup.first_settings import InitOptions, chosen_folder, first_settings
from apex_refinery.changes.setup.own_command import replace_own_command
from apex_refinery.changes.setup.scaffold import committed_but_missing, missing_files
from apex_refinery.changes.setup.tool_files import tool_files
from apex_refinery.checks.check import outcomes
from apex_refinery.checks.gates.schema import schema_and_template_paths
from apex_refinery.checks.gates.structure import required_files, required_folders
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, decode
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.drift import find_drift
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify, locked, settled_worktree
from apex_refinery.repository.sync import sync_views
from apex_refinery.repository.views.plan import tables
from apex_refinery.repository.views.rows import GENERATED_MARK
from apex_refinery.repository.workspace import Workspace


class Initialised(Struct):
    first: bool
    """False where the repository was already governed."""
    skills: int
    dir: str
    views: str
    files: list[str]
    commit: str | None
    light: bool = False


def init(folder: Path, options: InitOptions, notify: Notify) -> Initialised:
    worktree = settled_worktree(folder, notify, dry_run=options.dry_run, follows_link=False)
    with nullcontext() if options.dry_run else locked(worktree, notify):
        repository, new_settings, restored = _open(worktree, folder, options, notify)
        commit = will_commit(repository, options.commit, dry_run=options.dry_run)
        places = [*required_files(repository), *required_folders(repository), repository.at(layout.ORIGINALS)]
        restored |= committed_but_missing(worktree, places)
        for path, data in () if options.dry_run else restored.items():
            write_atomically(worktree.root / path, data)
        workspace = Workspace(Repository(worktree, repository.overrides))
        changes = workspace.repository.catalog["change"].folder
        # Only the first run accepts skills: a later one must not bless an edit.
        restores_changes = any(path.startswith(changes) and path.endswith(".yaml") for path in restored)
        states = (item.state for item in workspace.records.items["change"])
        is_first = not restores_changes and all(state == "unversioned" for state in states)
        if not is_first:
            workspace.records.require_readable()
        kept, commands = replace_own_command(workspace.repository, notify, is_first=is_first)
        coming = restored | {path: it.data or b"" for path, it in commands.items()}
        missing = missing_files(workspace.repository, coming, options.install_from, notify, is_first=is_first)
        restore = ChangeDraft("restore", "restore missing files", "")
        draft = _first_draft(workspace, notify) if is_first else restore
        draft.laid, draft.untracked = (
            {**draft.laid, **new_settings, **missing.files, **kept},
            missing.untracked,
        )
        draft.edits = {**draft.edits, **commands}
        written, records_commit = _write(workspace, draft, notify, commit=commit, dry_run=options.dry_run)
        settings, skills = repository.settings, len(workspace.inventory.subjects)
        workspace.save_caches()
        files = sorted({*restored, *written})
        views = "on demand" if settings.light else settings.views
        return Initialised(is_first, skills, settings.folder, views, files, records_commit, settings.light)


def _open(
    worktree: Worktree, cwd: Path, options: InitOptions, notify: Notify
) -> tuple[Repository, dict[str, bytes], dict[str, bytes]]:
    """The repository, then its `apex.yaml` if that is new, then its `apex.yaml` if that is restored."""
    restored = committed_but_missing(worktree, [layout.SETTINGS])
    if not restored and not (worktree.root / layout.SETTINGS).exists():
        text = first_settings(worktree, cwd, options)
        return Repository(worktree, {layout.SETTINGS: text}), {layout.SETTINGS: text.encode()}, {}
    repository = Repository(worktree, {path: decode(data) for path, data in restored.items()})
    settings = repository.settings
    if options.dir is not None and chosen_folder(worktree, cwd, options.dir) != settings.folder:
        raise ApexError(
            f"Apex already governs from {settings.folder or 'its root'}, not from {options.dir}.",
            "Leave out --dir.",
        )
    if options.light and not settings.light:
        notify(f"--light has no effect, because {layout.SETTINGS} exists.")
    present = {"name": settings.name, "policy": settings.policy.level, "views": settings.views}
    for key, value in present.items():
        if getattr(options, key) not in (None, value):
            notify(f"--{key} has no effect, because {layout.SETTINGS} exists. Change `{key}` there.")
    return repository, {}, restored


def _first_draft(workspace: Workspace, notify: Notify) -> ChangeDraft:
    drifts = find_drift(workspace.inventory, workspace.accepted, workspace.files)
    accepts, errors = acceptances(workspace, drifts)
    adopted, originals = _adopt(workspace.repository, notify)
    if errors:
        notify(f"Accepted with {count(len(errors), 'lint error')}, which `apex lint .` lists.")
    if pending := uncommitted(workspace, drifts):
        notify(
            f"Commit your skills too, or CI will see drift: {count(len(pending), 'skill')} not committed yet."
        )
    for link in workspace.inventory.links_to_outside_skills():
        notify(f"{link} is a link to a skill outside this repository, so it is not governed here.")
    added, appended = tool_files(workspace, notify)
    title = f"govern {count(len(accepts), 'skill')}"
    attached = filter(None, map(workspace.attachments.now, workspace.attachments.unrecorded))
    if first_records := [acceptance(workspace, it.path, it.path, it) for it in attached]:
        notify(f"Also governed: {count(len(first_records), 'file')} that agents load with the skills.")
    return ChangeDraft(
        action="init",
        title=title,
        summary=title.capitalize(),
        accepts=[*accepts, *first_records],
        adopts=adopted,
        laid=originals | added,
        edits=appended,
        checks=outcomes({"lint": errors}),
    )


def _write(
    workspace: Workspace, draft: ChangeDraft, notify: Notify, *, commit: bool, dry_run: bool
) -> tuple[list[str], str | None]:
    repository = workspace.repository
    if draft.action == "init" or draft.edits or draft.laid.keys() - draft.untracked:
        draft.summary = draft.summary or f"Restore {count(len(draft.laid), 'missing file')}"
        saved = save_change(repository, draft, notify, commit=commit, dry_run=dry_run)
        return [*saved.files, *draft.edits, *saved.views], saved.commit
    # Files that git ignores are personal, and need no change record.
    for path, data in () if dry_run else draft.laid.items():
        write_atomically(repository.root / path, data)
    views = [view.path for view in workspace.views.stale if view.state == "missing"]
    if views and not dry_run:
        views = sync_views(repository, notify, commit=commit).written
    return [*draft.laid, *views], None


def _adopt(repository: Repository, notify: Notify) -> tuple[list[str], dict[str, bytes]]:
    """The paths taken over from a hand-kept tree, and a copy of each of its lists that becomes a view."""
    root = repository.root
    view_paths = (it.path for it in tables(repository))
    views = {path: (root / path).read_bytes() for path in view_paths if (root / path).is_file()}
    hand_kept_views = {path: data for path, data in views.items() if GENERATED_MARK.encode() not in data}
    items = [it.path for some in repository.records.items.values() for it in some if it.state != "newer"]
    schemas, templates = schema_and_template_paths(repository)
    known = {*items, *schemas, *templates, repository.at(layout.RANKING)}
    own = (it for it in known if (root / it).is_file() and not _is_as_shipped(repository, it))
    paths = sorted([*own, *hand_kept_views])
    folder = repository.at(layout.ADOPTED_VIEWS)
    originals = {f"{folder}/{posixpath.basename(path)}": data for path, data in hand_kept_views.items()}
    if originals:
        notify(f"{count(len(originals), 'hand-kept list')} became views. The originals are in {folder}/.")
    for script in map(repository.at, layout.required_files()):
        if script.endswith(".py") and (root / script).is_file() and not _is_as_shipped(repository, script):
            notify(f"{script} is your own, and is kept. For Apex's, `git rm` it, commit, and rerun init.")
    return paths, {path: data for path, data in originals.items() if not (root / path).exists()}


def _is_as_shipped(repository: Repository, path: str) -> bool:
    shipped, file = repository.shipped_text(path), repository.root / path
    return shipped is not None and file.read_bytes().replace(b"\r\n", b"\n") == shipped.encode()
