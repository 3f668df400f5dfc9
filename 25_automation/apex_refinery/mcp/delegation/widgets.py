"""Widgets for an agent. Hosts and commands come from committed settings, and a play uses the allowance."""

import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from apex_refinery.common.errors import Refusal
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import Budget, Charge
from apex_refinery.mcp.delegation import allowance
from apex_refinery.mcp.delegation.provenance import require_committed_settings
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace
from apex_refinery.widgets import queries


def trusted_repository(folder: Path, notify: Notify) -> Repository:
    """An environment can name any host and command, so it must be one that a person has committed."""
    with open_workspace(folder, notify) as workspace:
        require_committed_settings(workspace)
        return workspace.repository


def play(
    folder: Path, address: queries.WidgetAddress, turns: Sequence[Message], notify: Notify
) -> queries.PlayedWidget:
    repository = trusted_repository(folder, notify)
    with allowance.start_lock(repository.worktree):
        granted = allowance.grant(repository, None, 1, Budget())
        if granted.max_tokens is not None or granted.max_cost is not None:
            raise Refusal(
                "The agents' allowance bounds tokens or cost, and a widget's reply cannot be held to that.",
                "A person can run `apex widget play`.",
            )
        allowance.enrol(run_folder := folder_of(repository.worktree, f"play-{secrets.token_hex(4)}"))
        log, started = journal.Appender(run_folder / journal.LOG), time.monotonic()
        log.write({"hold": 1, "role": "subject", "charge": Charge().as_tuple()})
    with closing(log):
        try:
            return queries.play(repository.root, address, turns, None, notify)
        finally:
            log.write({"seconds": round(time.monotonic() - started, 3)})
