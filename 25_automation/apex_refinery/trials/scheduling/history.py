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
    try:
        return _run_in(journal.entries(folder / journal.LOG))
    except (KeyError, TypeError, IndexError, ValueError) as error:
        raise journal.damaged(folder / journal.LOG, f"an entry does not fit ({error!r})") from None


class _Reading:
    """What a log holds beside its spend, gathered in the same pass: parsed whole, a log would be large."""

    def __init__(self) -> None:
        self.starts: list[dict[str, Any]] = []
        self.trials: list[Trial] = []
        self.controls: list[Control] = []
        self.refused: set[str] = set()
        self.ending = INTERRUPTED

    def note(self, entry: dict[str, Any]) -> dict[str, Any]:
        if "trial" in entry:
            self.trials.append(Trial.from_json(entry["trial"]))
        elif "control" in entry:
            self.controls.append(Control.from_json(entry["control"]))
        elif "start" in entry:
            if entry["start"]["version"] != LOG_VERSION:
                raise ValueError("another version of Apex wrote it")
            self.starts.append(entry["start"])
            self.ending = INTERRUPTED
        elif "end" in entry:
            self.ending = Ending(**entry["end"])
            self.refused.update(entry["refused"])
        return entry


def _run_in(log: Iterator[dict[str, Any]]) -> Run | None:
    read = _Reading()
    spend = replayed(map(read.note, log))
    if not read.starts:
        return None
    first, sandboxes = read.starts[0], [start["sandbox"] for start in read.starts]
    return Run(
        fingerprint=first["fingerprint"],
        design=Design.from_json(first["design"]),
        side_effects=SideEffects(first["side_effects"]["mode"], tuple(first["side_effects"]["allow"])),
        ending=read.ending,
        trials=tuple(sorted(read.trials, key=lambda trial: trial.key)),
        controls=tuple(read.controls),
        spend=spend,
        sandbox="none" if "none" in sandboxes else sandboxes[-1],
        refused_destinations=tuple(sorted(read.refused)),
    )
