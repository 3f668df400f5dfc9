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
    stated = (settings.policy, list(settings.policies.items()), settings.severities, settings.folder)
    files = {
        path: repository.text(path) or "" for path in (*_signer_files(repository), *_schemas(repository))
    }
    rules = json.dumps([stated, settings.include, settings.exclude, files, _rows(repository)], sort_keys=True)
    return "sha256:" + hashlib.sha256(rules.encode()).hexdigest()


def loosenings(inspection: Inspection) -> list[Loosening]:
    before, after = inspection.repository, inspection.as_written
    if rules_digest(before) == rules_digest(after):
        return []
    everything = inspection.policies.stated
    general = (Loosening(path, what, everything) for path, what in _of_the_checks(before, after))
    return [*_of_policies(inspection), *_of_subjects(inspection), *_of_signers(inspection), *general]


def _of_policies(inspection: Inspection) -> Iterator[Loosening]:
    before, after = inspection.policies, Policies(inspection.as_written.settings)
    said = set()
    for path in (None, *before.keys, *after.keys, *inspection.inventory.subjects):
        old = before.of(path)
        for what in weakenings(old, after.of(path)):
            if (what, repr(old)) not in said:
                said.add((what, repr(old)))
                yield Loosening(layout.SETTINGS, f"the policy{f' of {path}' if path else ''} {what}", [old])


def _of_subjects(inspection: Inspection) -> Iterator[Loosening]:
    before, after = inspection.repository.settings, inspection.as_written.settings
    if (before.include, before.exclude) == (after.include, after.exclude):
        return
    left = (
        inspection.inventory.subjects.keys()
        - Inventory(inspection.as_written, inspection.files).subjects.keys()
    )
    for path in sorted(left):
        yield Loosening(layout.SETTINGS, f"{path} is no longer governed", [inspection.policies.of(path)])
    for glob in () if left else sorted(set(after.exclude) - set(before.exclude)):
        yield Loosening(layout.SETTINGS, f"{glob} is excluded", [inspection.policies.of(glob)])


def _of_signers(inspection: Inspection) -> Iterator[Loosening]:
    for path in _signer_files(inspection.repository):
        old, new = (_lines(it.text(path)) for it in (inspection.repository, inspection.as_written))
        bound = [it for it in inspection.policies.stated if it.allowed_signers == path]
        for line in sorted(new - old):
            yield Loosening(path, f"it gains a key for {line.split()[0]}", bound)


def _of_the_checks(before: Repository, after: Repository) -> Iterator[tuple[str, str]]:
    for name, rule in RULES.items():
        old, new = (it.settings.severities.get(name, rule.severity) for it in (before, after))
        if _SEVERITIES.index(new) < _SEVERITIES.index(old):
            yield layout.SETTINGS, f"the rule {name} goes from {old} to {new}"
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
