"""A run as its folder tells it, to any process at any time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.trials.sandbox.policy import SandboxName, SideEffects
from apex_refinery.trials.scheduling import journal
from apex_refinery.trials.scheduling.budget import Spend, replayed
from apex_refinery.trials.scheduling.scheduler import Ending
from apex_refinery.trials.trial import Control, Trial
from apex_refinery.trials.verdicts.design import Design
from apex_refinery.trials.verdicts.verdict import Verdict, decide

LOG_VERSION = 1
INTERRUPTED = Ending("interrupted", "It was interrupted.", "Run again to resume.")


class Run(NamedTuple):
    fingerprint: str
    design: Design
    side_effects: SideEffects
    ending: Ending
    trials: tuple[Trial, ...]
    controls: tuple[Control, ...]
    spend: Spend
    # None if no child process was needed. "none" if any part of the run went without a sandbox.
    sandbox: SandboxName | None
    refused_destinations: tuple[str, ...]

    def verdict(self) -> Verdict:
        return decide(self.design, self.trials, self.controls)


def read_run(folder: Path) -> Run | None:
    """None if nothing was started there."""
    running = journal.is_running(folder)
    run = replay(folder)
    return run._replace(ending=Ending("running")) if run and running else run


def read_transcripts(folder: Path) -> Iterator[dict[str, Any]]:
    """After a kill a trial can have two. The later one belongs to the stored trial."""
    return journal.entries(folder / journal.TRANSCRIPTS)


def replay(folder: Path) -> Run | None:
    log = list(journal.entries(folder / journal.LOG))
    try:
        return _run_in(log) if log else None
    except (KeyError, TypeError, IndexError, ValueError) as error:
        raise journal.damaged(folder / journal.LOG, f"an entry does not fit ({error!r})") from None


def _run_in(log: list[dict[str, Any]]) -> Run:
    starts = [entry["start"] for entry in log if "start" in entry]
    if starts[0]["version"] != LOG_VERSION:
        raise ValueError("another version of Apex wrote it")
    sandboxes, policy = [start["sandbox"] for start in starts], starts[0]["side_effects"]
    return Run(
        fingerprint=starts[0]["fingerprint"],
        design=Design.from_json(starts[0]["design"]),
        side_effects=SideEffects(policy["mode"], tuple(policy["allow"])),
        ending=Ending(**log[-1]["end"]) if "end" in log[-1] else INTERRUPTED,
        trials=tuple(sorted((Trial.from_json(e["trial"]) for e in log if "trial" in e), key=lambda t: t.key)),
        controls=tuple(Control.from_json(entry["control"]) for entry in log if "control" in entry),
        spend=replayed(log),
        sandbox="none" if "none" in sandboxes else sandboxes[-1],
        refused_destinations=tuple(sorted({name for entry in log for name in entry.get("refused", ())})),
    )
