"""The rules that judge a branch, and how a branch loosens them for the branches after it."""

import hashlib
import json
from collections.abc import Iterator

from apex_refinery.checks.evidence_changes import weaker_evidence
from apex_refinery.checks.rules import RULES
from apex_refinery.common import layout
from apex_refinery.common.globs import glob_matcher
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
    policies = [(key, entry.stated()) for key, entry in settings.policies.items()]
    stated = (settings.policy.stated(), policies, settings.severities, settings.folder, settings.workflow)
    files = {it: _text(repository, it) for it in (*_signer_files(repository), *_schemas(repository))}
    # Only where they are set, so that the approvals of an earlier Apex keep their digests.
    later = [it for it in (settings.light, settings.skills.lock_files) if it]
    return _digest(stated, settings.skills.include, settings.skills.exclude, files, _rows(repository), *later)


def proposed_rules(workspace: Workspace) -> str:
    """The digest of all that an approval of looser rules agrees to."""
    parts = (rules_digest(workspace.as_written), _submodules(workspace), _changed_catalog(workspace))
    # Where there are none of these, the digest is what it was in the first release.
    evidence = [(it.path, it.what, it.pinned) for it in weaker_evidence(workspace)]
    return _digest(*parts, *_disowned_schemas(workspace), *evidence)


def _digest(*parts: object) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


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
    if _changed_catalog(workspace):
        what = "it changes which folders are Apex's own, and so no part of the skill at the root"
        found.append(LooserRule(after.at(layout.CATALOG), what, [policies.of(".")]))
    for path in _disowned_schemas(workspace):
        what = f"it lists the edited {path} as unedited, which switches the edits off"
        found.append(LooserRule(after.at(layout.ORIGINALS), what, policies.stated))
    for each in weaker_evidence(workspace):
        affected = [policies.of(each.subject)] if each.subject else policies.stated
        # Under a policy that asks for no approval, anyone may change a skill, and so its cases too.
        if guarded := [it for it in affected if it.is_strict]:
            found.append(LooserRule(each.path, each.what, guarded))
    if rules_digest(before) != rules_digest(after):
        for compare in (_of_policies, _of_subjects, _of_signers):
            found += compare(workspace, before)
        found += (LooserRule(path, what, policies.stated) for path, what in _of_the_checks(before, after))
    return found


def _disowned_schemas(workspace: Workspace) -> list[str]:
    """Edited schemas that the branch leaves as they are, while it makes the shipped ones stand in."""
    assert workspace.base
    before, after = workspace.base.rules_at_merge_base, workspace.as_written
    same = (it for it in _schemas(before) if before.shipped_text(it) and before.text(it) == after.text(it))
    return [it for it in same if before.text_or_shipped(it) != after.text_or_shipped(it) != after.text(it)]


def _submodules(workspace: Workspace) -> dict[str, tuple[str, str]]:
    assert workspace.branch_changes
    changed = workspace.branch_changes.changed_submodules.items()
    owned = ((path, workspace.inventory.owner(path), commit) for path, commit in changed)
    return {path: (owner.path, commit) for path, owner, commit in owned if owner}


def _changed_catalog(workspace: Workspace) -> str | None:
    """The catalog, if it changed and the whole repository is a skill."""
    assert workspace.base
    path = workspace.as_written.at(layout.CATALOG)
    text = workspace.as_written.text(path)
    if "." not in workspace.accepted:
        return None
    return text if workspace.base.history.text(workspace.base.merge_base, path) != text else None


def _of_policies(workspace: Workspace, at_merge_base: Repository) -> Iterator[LooserRule]:
    before, after = Policies(at_merge_base.settings), Policies(workspace.as_written.settings)
    reported = set()
    for path in (None, *before.keys, *after.keys, *workspace.inventory.subjects):
        in_force = workspace.policies.of(path)
        for what in weakenings(before.of(path), after.of(path)):
            if (what, repr(in_force)) not in reported:
                reported.add((what, repr(in_force)))
                whose = f"the policy of {path}" if path else "the policy"
                yield LooserRule(layout.SETTINGS, f"{whose} {what}", [in_force])


def _of_subjects(workspace: Workspace, at_merge_base: Repository) -> Iterator[LooserRule]:
    before, after = at_merge_base.settings.skills, workspace.as_written.settings.skills
    if before == after:
        return
    was, now = (
        Inventory(it, workspace.files).subjects.keys() for it in (at_merge_base, workspace.as_written)
    )
    excluded = glob_matcher(set(after.exclude) - set(before.exclude))
    for path in sorted({*(was - now), *filter(excluded.match, workspace.attachments.graph.attached)}):
        yield LooserRule(layout.SETTINGS, f"{path} is no longer governed", [workspace.policies.of(path)])
    for glob in sorted(set(after.exclude) - set(before.exclude) - (was - now)):
        yield LooserRule(layout.SETTINGS, f"{glob} is excluded", workspace.policies.within(glob))


def _of_signers(workspace: Workspace, at_merge_base: Repository) -> Iterator[LooserRule]:
    for path in _signer_files(at_merge_base):
        old, new = (_lines(it.text(path)) for it in (at_merge_base, workspace.as_written))
        stated = workspace.policies.stated
        bound = [it for it in stated if it.allowed_signers == path] or stated
        for line in sorted(new - old):
            yield LooserRule(path, f"it gains a key for {line.split()[0]}", bound)


def _of_the_checks(before: Repository, after: Repository) -> Iterator[tuple[str, str]]:
    for name, rule in RULES.items():
        old, new = (it.settings.severities.get(name, rule.severity) for it in (before, after))
        if _SEVERITIES.index(new) < _SEVERITIES.index(old):
            yield layout.SETTINGS, f"the rule {name} goes from {old} to {new}"
    if before.settings.workflow and not after.settings.workflow:
        yield layout.SETTINGS, "the CI workflow is no longer required"
    if after.settings.light and not before.settings.light:
        yield layout.SETTINGS, "the views and the copies are no longer required"
    for glob in sorted({*after.settings.skills.lock_files} - {*before.settings.skills.lock_files}):
        yield layout.SETTINGS, f"{glob} may change with no record"
    for path in _schemas(before):
        if _text(before, path) != _text(after, path):
            yield path, "this schema changes"
    if _rows(before) != _rows(after):
        yield after.at(layout.CATALOG), "records are kept elsewhere, or under other schemas"


def _text(repository: Repository, path: str) -> str:
    return repository.text(path) or repository.shipped_text(path) or ""


def _lines(text: str | None) -> set[str]:
    return {line.strip() for line in (text or "").split("\n") if line.strip()[:1] not in ("", "#")}


def _signer_files(repository: Repository) -> list[str]:
    return sorted({it.allowed_signers for it in Policies(repository.settings).stated if it.allowed_signers})


def _schemas(repository: Repository) -> list[str]:
    return sorted({kind.schema for kind in repository.catalog.values() if kind.schema})


def _rows(repository: Repository) -> list[tuple[object, ...]]:
    return [(it.folder, it.globs, it.schema) for it in map(repository.catalog.__getitem__, RECORD_KINDS)]
