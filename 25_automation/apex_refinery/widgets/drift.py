"""Widgets in the repository's own files that differ from their accepted instructions. No other is asked."""

from collections.abc import Iterator

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.repository.repository import Repository
from apex_refinery.widgets.environments import environment_of, is_in_files, stated_environments
from apex_refinery.widgets.tracked import Tracked, tracked_at
from apex_refinery.widgets.widget import fingerprint


class WidgetDrift(Struct):
    path: str
    message: str
    remedy: str


def differences(repository: Repository, path: str, base: Repository) -> Iterator[WidgetDrift]:
    """Under the `base`'s settings too, so that a branch cannot hide an edit by pointing elsewhere."""
    try:
        if tracked := tracked_at(repository, path):
            yield from _in_files(repository, tracked) or _at_base(base, tracked)
    except ApexError as error:
        yield WidgetDrift(path, error.message, error.remedy)


def _at_base(base: Repository, tracked: Tracked) -> list[WidgetDrift]:
    try:
        return _in_files(base, tracked)
    except ApexError:
        return []  # The branch has added or moved it.


def _in_files(repository: Repository, tracked: Tracked) -> list[WidgetDrift]:
    binding = tracked.binding
    if not is_in_files(stated_environments(repository).get(binding.env, {})):
        return []
    widget = binding.read_from(environment_of(repository, binding.env))
    if fingerprint(widget.instructions) == fingerprint(tracked.instructions):
        return []
    message = f"its instructions differ from those in {binding.path_in(repository)}"
    remedy = f"Accept the edit with `{binding.command('adopt')}`, or undo it with `apex widget restore`."
    return [WidgetDrift(widget.entry.storage_id, message, remedy)]
