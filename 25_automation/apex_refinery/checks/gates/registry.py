"""Views match the records, content included."""

from collections.abc import Iterator

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository.workspace import Workspace

_RULES = {
    "behind": rules.REGISTRY_BEHIND,
    "missing": rules.REGISTRY_MISSING,
    "edited": rules.REGISTRY_EDITED,
    "conflicted": rules.REGISTRY_CONFLICTED,
    "unreadable": rules.REGISTRY_UNREADABLE,
}


def findings(workspace: Workspace, *, strict: bool = False) -> Iterator[Finding]:
    """`strict` reports a view that lags even where the settings allow it."""
    for path in sorted(workspace.unreadable_paths):
        yield rules.REGISTRY_BLOCKED.at(path, "the views cannot be checked while this record is unreadable")
    for view in () if workspace.unreadable_paths else workspace.views.stale:
        if view.state != "behind" or strict or not workspace.views_may_lag:
            yield _RULES[view.state].at(view.path, view.detail, view.line)
