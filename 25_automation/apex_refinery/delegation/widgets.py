"""Widgets for an agent. Hosts and commands come from committed settings, and a play uses the allowance."""

import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from apex_refinery.base.errors import Refusal
from apex_refinery.checks.inspection import inspecting
from apex_refinery.delegation import allowance
from apex_refinery.delegation.provenance import require_committed_settings
from apex_refinery.deployment import looking
from apex_refinery.experiments.run_folders import folder_of
from apex_refinery.store.repository import Repository
from apex_refinery.store.session import Notify
from apex_refinery.trials.cases.case import Turn
from apex_refinery.trials.scheduling import journal
from apex_refinery.trials.scheduling.budget import Budget, Charge


def vetted(folder: Path, notify: Notify) -> Repository:
    """An environment can name any host and command, so it must be one that a person has committed."""
    with inspecting(folder, notify) as inspection:
        require_committed_settings(inspection)
        return inspection.repository


def play(folder: Path, address: looking.Address, turns: Sequence[Turn], notify: Notify) -> looking.Played:
    repository = vetted(folder, notify)
    with allowance.sole_start(repository.worktree):
        granted = allowance.grant(repository, None, 1, Budget())
        if granted.max_tokens is not None or granted.max_cost is not None:
            raise Refusal(
                "The agents' allowance bounds tokens or cost, and a widget's reply cannot be held to that.",
                "A person can run `apex widget play`.",
            )
        allowance.enrol(account := folder_of(repository.worktree, f"play-{secrets.token_hex(4)}"))
        log, started = journal.Appender(account / journal.LOG), time.monotonic()
        log.write({"hold": 1, "role": "subject", "charge": Charge()})
    with closing(log):
        try:
            return looking.play(repository.root, address, turns, None, notify)
        finally:
            log.write({"seconds": round(time.monotonic() - started, 3)})
