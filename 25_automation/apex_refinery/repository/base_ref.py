"""The base of `check --base`: a branch is judged by the rules that it did not write."""

from contextlib import suppress

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.catalog import RECORD_KINDS, parse_catalog
from apex_refinery.repository.history import History
from apex_refinery.repository.originals import Originals
from apex_refinery.repository.policy.policies import Policies
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.settings import parse_settings


class BaseRef(Struct):
    history: History
    merge_base: str
    rules: Repository
    """The working tree, under the base's settings, signers, record folders and schemas."""
    tip: str
    rules_at_merge_base: Repository
    """The rules that the branch started from. They tell which ones it changed."""
    name: str
    """As it was given."""


def commit_named(history: History, reference: str) -> str:
    commit = history.commit(reference)
    if commit is None:
        raise ApexError(
            f"The base '{one_line(reference)}' is not a commit in this clone.",
            "Check the name, and fetch it: `git fetch origin`, or `fetch-depth: 0` in GitHub Actions.",
        )
    return commit


def open_base(repository: Repository, reference: str) -> BaseRef:
    history = History(repository.worktree)
    commit = commit_named(history, reference)
    merge_base = history.merge_base(commit)
    rules = _under_rules_of(repository, history, commit, reference)
    started = rules if merge_base == commit else _under_rules_of(repository, history, merge_base, merge_base)
    # If the merge base had no apex.yaml, the branch's rules are compared with those at the tip.
    started = rules if started is repository else started
    return BaseRef(history, merge_base, rules, commit, started, reference)


def default_base(repository: Repository) -> str | None:
    """The default branch, as the remote has it if it does."""
    branch, history = repository.settings.default_branch, History(repository.worktree)
    return next((it for it in (f"origin/{branch}", branch) if history.commit(it)), None)


def open_default_base(repository: Repository) -> BaseRef | None:
    """None where this clone has no default branch that HEAD can be compared with."""
    with suppress(ApexError):
        if reference := default_base(repository):
            return open_base(repository, reference)
    return None


def _under_rules_of(repository: Repository, history: History, commit: str, reference: str) -> Repository:
    settings = history.text(commit, layout.SETTINGS)
    if settings is None:  # This branch is the one that brings Apex in.
        return repository
    parsed = parse_settings(settings, f"{reference}:{layout.SETTINGS}")
    prefix = f"{parsed.folder}/" if parsed.folder else ""
    catalog = history.text(commit, prefix + layout.CATALOG) or layout.shipped_text(layout.CATALOG)
    kinds = parse_catalog(catalog, prefix)
    schemas = {kind.schema: history.text(commit, kind.schema) for kind in kinds.values() if kind.schema}
    overrides = {layout.SETTINGS: settings, **{path: text for path, text in schemas.items() if text}}
    # The base says which of its copies are unedited, and a branch's copy never fills a gap in the base.
    originals = prefix + layout.ORIGINALS
    overrides[originals] = history.text(commit, originals) or Originals("0", {}).as_text()
    for path in schemas.keys() - overrides.keys():
        if (place := path.removeprefix(prefix)) in layout.required_files():
            overrides[path] = layout.shipped_text(place)
    signers = filter(None, (policy.allowed_signers for policy in Policies(parsed).stated))
    overrides |= {path: history.text(commit, path) or "" for path in signers}
    rules = Repository(repository.worktree, overrides)
    rules.catalog = {
        name: kinds[name] if name in RECORD_KINDS else kind.replace(schema=kinds.get(name, kind).schema)
        for name, kind in rules.catalog.items()
    }
    return rules
