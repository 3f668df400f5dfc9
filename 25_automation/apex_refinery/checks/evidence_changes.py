"""How a branch changes what will count as evidence: the named runners, their scripts, and the cases."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from apex_refinery.common import layout
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, listed
from apex_refinery.engine.cases.discovery import is_case_material, suite_folders
from apex_refinery.engine.values import digest
from apex_refinery.repository.branch import Branch
from apex_refinery.repository.git import nul_split
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.named_runners import ROLES, NamedRunners, describe, script_hashes, script_paths
from apex_refinery.repository.subjects.case_files import configured_places
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.suites import Suites
from apex_refinery.repository.workspace import Workspace

_CASE_FILES = ("*evals/*", "*cases.y*ml", "*evals.json", "*promptfooconfig.y*ml", "*plugin.json")
_LEADS_ELSEWHERE = r'\.\.[/\\]|"evals" *: *"'


class WeakerEvidence(Struct):
    path: str
    what: str
    subject: str | None
    """None where it bears on every subject."""
    pinned: str
    """A hash of the new state. An approval of it holds for no other."""


def weaker_evidence(workspace: Workspace) -> list[WeakerEvidence]:
    branch = workspace.branch_changes
    assert branch
    return [*_of_runners(workspace, branch), *_of_cases(workspace, branch)]


def _of_runners(workspace: Workspace, branch: Branch) -> Iterator[WeakerEvidence]:
    """Naming the first runner, or dropping one of several, only narrows the choice."""
    before, after = (
        NamedRunners.of(it.settings) for it in (branch.base.rules_at_merge_base, workspace.as_written)
    )
    for role in (it for it in ROLES if before.by_role[it]):
        if not after.by_role[role]:
            yield WeakerEvidence(layout.SETTINGS, f"it no longer names a {role}, so any would do", None, "")
        for options in (it for it in after.by_role[role] if not before.names(role, it)):
            which = ", ".join(filter(None, (describe(options), str(options.get("model") or ""))))
            what = f"evidence may come from a new or changed {role}: {which}"
            yield WeakerEvidence(layout.SETTINGS, what, None, digest(options))
    if paths := [path for options in before.all for path in script_paths(options)]:
        at_base = CommittedFiles(workspace.repository.worktree, branch.base.merge_base, *paths)
        old, new = (script_hashes(before.all, it.fingerprint) for it in (at_base, workspace.files))
        for path in sorted(it for it in {*old, *new} if old.get(it) != new.get(it)):
            yield WeakerEvidence(path, "this script of a named runner changes", None, new.get(path, ""))


def _of_cases(workspace: Workspace, branch: Branch) -> Iterator[WeakerEvidence]:
    suites, suspects = workspace.suites, set(_suspects(workspace, branch))
    is_moved = workspace.repository.settings.skills.cases != workspace.as_written.settings.skills.cases
    if is_moved:  # What counts after the merge is where the branch's own settings point.
        suites = Suites(workspace.repository, Inventory(workspace.as_written, workspace.files), branch)
    for path in sorted(suspects.union(_configured_suspects(workspace, branch, is_moved))):
        suite = suites.of(path)
        for origin in sorted({it.origin for it in suite.lost}):
            lost = [it for it in suite.lost if it.origin == origin]
            ids, is_record = [it.case.id for it in lost], origin in workspace.records.cases
            prompts = [it.case.turns for it in lost]
            successors = [it for it in suite.present if it.case.id in ids or it.case.turns in prompts]
            yield WeakerEvidence(
                workspace.repository.path_of("case", origin) if is_record else origin,
                f"it removes or weakens {count(len(ids), 'case')} of {path}: {listed(ids, 10)}",
                path,
                digest([sorted(it.content for it in each) for each in (lost, successors)]),
            )


def _suspects(workspace: Workspace, branch: Branch) -> Iterator[str]:
    """The subjects whose cases may have changed. Reading every subject's would be slow."""
    changed = branch.changed_paths
    records, subjects = workspace.records, workspace.inventory.subjects
    dropped = {it.supersedes for id, it in records.cases.items() if branch.is_new("case", id)}
    dropped.update(map(stem_of, branch.before))
    about = {records.cases[id].subject.path for id in dropped if id in records.cases}
    moved = {it.path for change in branch.new_changes for it in change.accepts if it.moved_from}
    touched = {*changed, *_reaching_outside(workspace, branch)} if changed else ()
    folders = {f"{folder}/".removeprefix("./") for path in touched for folder in PurePosixPath(path).parents}
    for path, subject in subjects.items():
        is_touched = not folders.isdisjoint(suite_folders(subject.prefix))
        if path in about or path in moved or is_touched:
            yield path


def _configured_suspects(workspace: Workspace, branch: Branch, is_moved: bool) -> Iterator[str]:
    """The subjects for which `skills.cases` points at a changed file, or beside one that a case may read."""
    inventory = workspace.inventory
    if not workspace.repository.settings.skills.cases:
        return
    places = {
        path: [posixpath.normpath(place) for place in configured_places(inventory, subject)]
        for path, subject in inventory.subjects.items()
    }
    named = {place for own in places.values() for place in own}
    others = [f"/{path}" for path in branch.changed_paths - named]
    for path, own in places.items():
        # `normpath` has dropped a folder's last slash, so this is the folder above it.
        folders = tuple(f"/{re.split(r'[*?[]', place)[0]}".rpartition("/")[0] + "/" for place in own)
        is_touched = not branch.changed_paths.isdisjoint(own) or any(it.startswith(folders) for it in others)
        if own and (is_moved or is_touched):
            yield path


def _reaching_outside(workspace: Workspace, branch: Branch) -> Iterator[str]:
    """Case files that may read a file anywhere, and manifests that keep a plugin's evals elsewhere."""
    commit = branch.base.merge_base
    found = workspace.repository.worktree.ask("grep", "-lzIE", _LEADS_ELSEWHERE, commit, "--", *_CASE_FILES)
    yield from (it.removeprefix(f"{commit}:") for it in nul_split(found or ""))
    for link in workspace.files.links:
        name = PurePosixPath(link).name
        if name in ("evals", "tests") or "/evals/" in f"/{link}" or is_case_material(f"tests/{name}"):
            yield link
