"""Reading a run from its folder. Any process may do so, even while the run is going."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from apex_refinery.common.structs import Struct
from apex_refinery.engine.sandbox.policy import SandboxName, SideEffects
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import Spend, SpendInLog
from apex_refinery.engine.scheduler.log_entries import INTERRUPTED, STOPPED, LogEntry, StartEntry, StopCause
from apex_refinery.engine.trial import Control, Trial
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.verdict import Verdict, decide


class Run(Struct):
    fingerprint: str
    design: Design
    side_effects: SideEffects
    ending: StopCause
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
    run = replay(folder).run()
    return run.replace(ending=StopCause("running")) if run and running else run


def stop_waiting(folder: Path) -> bool:
    """Marks a run that waits for a person as stopped. False if it was not waiting."""
    run = read_run(folder)
    if run is None or run.ending.state != "waiting":
        return False
    with journal.held(folder), closing(journal.Appender(folder / journal.LOG)) as log:
        log.write(LogEntry(end=STOPPED, refused=[]))
    return True


def read_transcripts(folder: Path) -> Iterator[dict[str, Any]]:
    """After a kill a trial can have two. The later one belongs to the stored trial."""
    return journal.entries(folder / journal.TRANSCRIPTS)


class Replay:
    """Builds a `Run` from a log, one entry at a time."""

    def __init__(self) -> None:
        self._starts: list[StartEntry] = []
        self._trials: list[Trial] = []
        self._controls: list[Control] = []
        self._refused: set[str] = set()
        self._ending = INTERRUPTED
        self._spend = SpendInLog()

    def note(self, entry: LogEntry) -> None:
        self._spend.note(entry)
        if entry.trial:
            self._trials.append(entry.trial)
        elif entry.control:
            self._controls.append(entry.control)
        elif entry.start:
            self._starts.append(entry.start)
            self._ending = INTERRUPTED
        elif entry.end:
            self._ending = entry.end
            self._refused.update(entry.refused or ())

    def run(self) -> Run | None:
        """None if nothing was started."""
        if not self._starts:
            return None
        first, sandboxes = self._starts[0], [start.sandbox for start in self._starts]
        return Run(
            first.fingerprint,
            first.design,
            first.side_effects,
            ending=self._ending,
            trials=tuple(sorted(self._trials, key=lambda trial: trial.key)),
            controls=tuple(self._controls),
            spend=self._spend.total(),
            sandbox="none" if "none" in sandboxes else sandboxes[-1],
            refused_destinations=tuple(sorted(self._refused)),
        )


def replay(folder: Path) -> Replay:
    replayed = Replay()
    try:
        for entry in journal.entries(folder / journal.LOG):
            replayed.note(msgspec.convert(entry, LogEntry))
    except ValueError as error:
        raise journal.damaged(folder / journal.LOG, f"an entry does not fit ({error})") from None
    return replayed
