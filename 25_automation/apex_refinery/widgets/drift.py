"""Widgets kept in the repository's files that differ from their accepted instructions. No server is asked."""

from collections.abc import Iterator

from apex_refinery.checks.rules import DRIFT_EDITED
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets.environments import environment_of, is_in_files, stated_environments
from apex_refinery.widgets.tracked import Tracked, tracked_at
from apex_refinery.widgets.widget import fingerprint


def differences(repository: Repository, path: str, base: Repository) -> Iterator[Finding]:
    """Under the `base`'s settings too, so that a branch cannot hide an edit by pointing elsewhere."""
    try:
        if tracked := tracked_at(repository, path):
            yield from _in_files(repository, tracked) or _at_base(base, tracked)
    except ApexError as error:
        yield DRIFT_EDITED.at(path, error.message, remedy=error.remedy)


def _at_base(base: Repository, tracked: Tracked) -> list[Finding]:
    try:
        return _in_files(base, tracked)
    except ApexError:
        return []  # The branch has added or moved it.


def _in_files(repository: Repository, tracked: Tracked) -> list[Finding]:
    binding = tracked.binding
    if not is_in_files(stated_environments(repository).get(binding.env, {})):
        return []
    widget = binding.read_from(environment_of(repository, binding.env))
    if fingerprint(widget.instructions) == fingerprint(tracked.instructions):
        return []
    message = f"its instructions differ from those in {binding.path_in(repository)}"
    remedy = f"Accept the edit with `{binding.command('adopt')}`, or undo it with `apex widget restore`."
    return [DRIFT_EDITED.at(widget.entry.storage_id, message, remedy=remedy)]
