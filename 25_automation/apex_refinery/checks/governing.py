"""The rules that judge a branch, and how a branch loosens them for the branches after it."""

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from apex_refinery.checks.inspection import Inspection
from apex_refinery.checks.rules import RULES
from apex_refinery.policy.policies import Policies, Policy, weakenings
from apex_refinery.store import layout
from apex_refinery.store.catalog import RECORD_KINDS
from apex_refinery.store.repository import Repository
from apex_refinery.subjects.inventory import Inventory

_SEVERITIES = ("off", "warning", "error")


class Loosening(NamedTuple):
    path: str
    what: str
    policies: list[Policy]
    """The base's policies that it bears on."""


def rules_digest(repository: Repository) -> str:
    settings = repository.settings
    stated = (
        settings.policy,
        list(settings.policies.items()),
        settings.severities,
        settings.folder,
        settings.workflow,
    )
    files = {
        path: repository.text(path) or "" for path in (*_signer_files(repository), *_schemas(repository))
    }
    rules = json.dumps([stated, settings.include, settings.exclude, files, _rows(repository)], sort_keys=True)
    return "sha256:" + hashlib.sha256(rules.encode()).hexdigest()


def proposed_rules(inspection: Inspection) -> str:
    """The digest of all that an approval of looser rules agrees to."""
    rules = json.dumps(
        [rules_digest(inspection.as_written), _submodules(inspection), _places(inspection)], sort_keys=True
    )
    return "sha256:" + hashlib.sha256(rules.encode()).hexdigest()


def earlier_approvals_of_rules(inspection: Inspection) -> list[str]:
    """The changes that filed them. A new approval names these, so an old one cannot be filed again."""
    assert inspection.branch_changes
    at_base = inspection.branch_changes.records_at_base
    paths = (inspection.repository.path_of("approval", it["id"]) for it in at_base.decisions.granted("rules"))
    return sorted(change["id"] for path in paths for change in at_base.added_by.get(path, []))


def loosenings(inspection: Inspection) -> list[Loosening]:
    """What the branch itself did. Each is judged by the base's present policies."""
    assert inspection.base
    before, after, policies = inspection.base.rules_at_merge_base, inspection.as_written, inspection.policies
    found = [
        Loosening(path, "this submodule is part of a skill, and is not governed", [policies.of(owner)])
        for path, (owner, _) in _submodules(inspection).items()
    ]
    if _places(inspection):
        what = "it changes which folders are Apex's own, and so no part of the skill at the root"
        found.append(Loosening(after.at(layout.CATALOG), what, [policies.of(".")]))
    if rules_digest(before) != rules_digest(after):
        found += (
            *_of_policies(inspection, before),
            *_of_subjects(inspection, before),
            *_of_signers(inspection, before),
        )
        found += (Loosening(path, what, policies.stated) for path, what in _of_the_checks(before, after))
    return found


def _submodules(inspection: Inspection) -> dict[str, tuple[str, str]]:
    assert inspection.branch_changes
    changed = inspection.branch_changes.changed_submodules.items()
    owned = ((path, inspection.inventory.owner(path), commit) for path, commit in changed)
    return {path: (owner.path, commit) for path, owner, commit in owned if owner}


def _places(inspection: Inspection) -> str | None:
    """The catalog, if it changed and the whole repository is a skill."""
    assert inspection.base
    path = inspection.as_written.at(layout.CATALOG)
    text = inspection.as_written.text(path)
    is_changed = (
        "." in inspection.accepted and inspection.base.history.text(inspection.base.merge_base, path) != text
    )
    return text if is_changed else None


def _of_policies(inspection: Inspection, started: Repository) -> Iterator[Loosening]:
    before, after = Policies(started.settings), Policies(inspection.as_written.settings)
    said = set()
    for path in (None, *before.keys, *after.keys, *inspection.inventory.subjects):
        judge = inspection.policies.of(path)
        for what in weakenings(before.of(path), after.of(path)):
            if (what, repr(judge)) not in said:
                said.add((what, repr(judge)))
                yield Loosening(layout.SETTINGS, f"the policy{f' of {path}' if path else ''} {what}", [judge])


def _of_subjects(inspection: Inspection, started: Repository) -> Iterator[Loosening]:
    before, after = started.settings, inspection.as_written.settings
    if (before.include, before.exclude) == (after.include, after.exclude):
        return
    was, now = (Inventory(it, inspection.files).subjects.keys() for it in (started, inspection.as_written))
    for path in sorted(was - now):
        yield Loosening(layout.SETTINGS, f"{path} is no longer governed", [inspection.policies.of(path)])
    for glob in sorted(set(after.exclude) - set(before.exclude) - (was - now)):
        yield Loosening(layout.SETTINGS, f"{glob} is excluded", inspection.policies.within(glob))


def _of_signers(inspection: Inspection, started: Repository) -> Iterator[Loosening]:
    for path in _signer_files(started):
        old, new = (_lines(it.text(path)) for it in (started, inspection.as_written))
        bound = [it for it in inspection.policies.stated if it.allowed_signers == path]
        for line in sorted(new - old):
            yield Loosening(
                path, f"it gains a key for {line.split()[0]}", bound or inspection.policies.stated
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
