"""The rules that judge a branch, and how a branch loosens them for the branches after it."""

import hashlib
import json
from collections.abc import Iterator

from apex_refinery.checks.rules import RULES
from apex_refinery.common import layout
from apex_refinery.common.structs import Struct
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.policy.policies import Policies, Policy, weakenings
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.workspace import Workspace

_SEVERITIES = ("off", "warning", "error")


class LooserRule(Struct):
    path: str
    what: str
    policies: list[Policy]
    """The base's policies that it bears on."""


def rules_digest(repository: Repository) -> str:
    settings = repository.settings
    stated = (
        settings.policy.stated(),
        [(key, entry.stated()) for key, entry in settings.policies.items()],
        settings.severities,
        settings.folder,
        settings.workflow,
    )
    files = {
        path: repository.text(path) or "" for path in (*_signer_files(repository), *_schemas(repository))
    }
    rules = json.dumps(
        [stated, settings.skills.include, settings.skills.exclude, files, _rows(repository)], sort_keys=True
    )
    return "sha256:" + hashlib.sha256(rules.encode()).hexdigest()


def proposed_rules(workspace: Workspace) -> str:
    """The digest of all that an approval of looser rules agrees to."""
    rules = json.dumps(
        [rules_digest(workspace.as_written), _submodules(workspace), _places(workspace)], sort_keys=True
    )
    return "sha256:" + hashlib.sha256(rules.encode()).hexdigest()


def earlier_approvals_of_rules(workspace: Workspace) -> list[str]:
    """The changes that filed them. A new approval names these, so an old one cannot be filed again."""
    assert workspace.branch_changes
    at_base = workspace.branch_changes.records_at_base
    paths = (workspace.repository.path_of("approval", it.id) for it in at_base.decisions.granted("rules"))
    return sorted(change.id for path in paths for change in at_base.added_by.get(path, []))


def loosenings(workspace: Workspace) -> list[LooserRule]:
    """What the branch itself did. Each is judged by the base's present policies."""
    assert workspace.base
    before, after, policies = workspace.base.rules_at_merge_base, workspace.as_written, workspace.policies
    found = [
        LooserRule(path, "this submodule is part of a skill, and is not governed", [policies.of(owner)])
        for path, (owner, _) in _submodules(workspace).items()
    ]
    if _places(workspace):
        what = "it changes which folders are Apex's own, and so no part of the skill at the root"
        found.append(LooserRule(after.at(layout.CATALOG), what, [policies.of(".")]))
    if rules_digest(before) != rules_digest(after):
        found += (
            *_of_policies(workspace, before),
            *_of_subjects(workspace, before),
            *_of_signers(workspace, before),
        )
        found += (LooserRule(path, what, policies.stated) for path, what in _of_the_checks(before, after))
    return found


def _submodules(workspace: Workspace) -> dict[str, tuple[str, str]]:
    assert workspace.branch_changes
    changed = workspace.branch_changes.changed_submodules.items()
    owned = ((path, workspace.inventory.owner(path), commit) for path, commit in changed)
    return {path: (owner.path, commit) for path, owner, commit in owned if owner}


def _places(workspace: Workspace) -> str | None:
    """The catalog, if it changed and the whole repository is a skill."""
    assert workspace.base
    path = workspace.as_written.at(layout.CATALOG)
    text = workspace.as_written.text(path)
    is_changed = (
        "." in workspace.accepted and workspace.base.history.text(workspace.base.merge_base, path) != text
    )
    return text if is_changed else None


def _of_policies(workspace: Workspace, started: Repository) -> Iterator[LooserRule]:
    before, after = Policies(started.settings), Policies(workspace.as_written.settings)
    said = set()
    for path in (None, *before.keys, *after.keys, *workspace.inventory.subjects):
        judge = workspace.policies.of(path)
        for what in weakenings(before.of(path), after.of(path)):
            if (what, repr(judge)) not in said:
                said.add((what, repr(judge)))
                yield LooserRule(
                    layout.SETTINGS, f"the policy{f' of {path}' if path else ''} {what}", [judge]
                )


def _of_subjects(workspace: Workspace, started: Repository) -> Iterator[LooserRule]:
    before, after = started.settings.skills, workspace.as_written.settings.skills
    if before == after:
        return
    was, now = (Inventory(it, workspace.files).subjects.keys() for it in (started, workspace.as_written))
    for path in sorted(was - now):
        yield LooserRule(layout.SETTINGS, f"{path} is no longer governed", [workspace.policies.of(path)])
    for glob in sorted(set(after.exclude) - set(before.exclude) - (was - now)):
        yield LooserRule(layout.SETTINGS, f"{glob} is excluded", workspace.policies.within(glob))


def _of_signers(workspace: Workspace, started: Repository) -> Iterator[LooserRule]:
    for path in _signer_files(started):
        old, new = (_lines(it.text(path)) for it in (started, workspace.as_written))
        bound = [it for it in workspace.policies.stated if it.allowed_signers == path]
        for line in sorted(new - old):
            yield LooserRule(
                path, f"it gains a key for {line.split()[0]}", bound or workspace.policies.stated
            )


def _of_the_checks(before: Repository, after: Repository) -> Iterator[tuple[str, str]]:
    for name, rule in RULES.items():
        old, new = (it.settings.severities.get(name, rule.severity) for it in (before, after))
        if _SEVERITIES.index(new) < _SEVERITIES.index(old):
            yield layout.SETTINGS, f"the rule {name} goes from {old} to {new}"
    if before.settings.workflow and not after.settings.workflow:
        yield layout.SETTINGS, "the CI workflow is no longer required"
    for path in _schemas(before):
        if before.text(path) != after.text(path):
            yield path, "this schema changes"
    if _rows(before) != _rows(after):
        yield after.at(layout.CATALOG), "records are kept elsewhere, or under other schemas"


def _lines(text: str | None) -> set[str]:
    return {line.strip() for line in (text or "").split("\n") if line.strip()[:1] not in ("", "#")}


def _signer_files(repository: Repository) -> list[str]:
    return sorted({it.allowed_signers for it in Policies(repository.settings).stated if it.allowed_signers})


def _schemas(repository: Repository) -> list[str]:
    return sorted({kind.schema for kind in repository.catalog.values() if kind.schema})


def _rows(repository: Repository) -> list[tuple[object, ...]]:
    return [(it.folder, it.globs, it.schema) for it in map(repository.catalog.__getitem__, RECORD_KINDS)]
