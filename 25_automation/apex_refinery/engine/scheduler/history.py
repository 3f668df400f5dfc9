"""A run as its folder tells it, to any process at any time."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.engine.sandbox.policy import SandboxName, SideEffects
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import Spend, SpendInLog
from apex_refinery.engine.scheduler.pool import STOPPED, StopCause
from apex_refinery.engine.trial import Control, Trial
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.verdict import Verdict, decide

LOG_VERSION = 1
INTERRUPTED = StopCause("interrupted", "It was interrupted.", "Run again to resume.")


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
    """A run that waits has no process to stop. False if it was not waiting."""
    run = read_run(folder)
    if run is None or run.ending.state != "waiting":
        return False
    with journal.held(folder), closing(journal.Appender(folder / journal.LOG)) as log:
        log.write({"end": STOPPED.as_dict(), "refused": []})
    return True


def read_transcripts(folder: Path) -> Iterator[dict[str, Any]]:
    """After a kill a trial can have two. The later one belongs to the stored trial."""
    return journal.entries(folder / journal.TRANSCRIPTS)


class Replay:
    """What a log holds, entry by entry: parsed whole, a log would be large."""

    def __init__(self) -> None:
        self._starts: list[tuple[str, Design, SideEffects, SandboxName | None]] = []
        self._trials: list[Trial] = []
        self._controls: list[Control] = []
        self._refused: set[str] = set()
        self._ending = INTERRUPTED
        self._spend = SpendInLog()

    def note(self, entry: Mapping[str, Any]) -> None:
        self._spend.note(entry)
        if "trial" in entry:
            self._trials.append(Trial.from_json(entry["trial"]))
        elif "control" in entry:
            self._controls.append(Control.from_json(entry["control"]))
        elif "start" in entry:
            self._note_start(entry["start"])
        elif "end" in entry:
            self._ending = StopCause(**entry["end"])
            self._refused.update(entry["refused"])

    def _note_start(self, start: Mapping[str, Any]) -> None:
        if start["version"] != LOG_VERSION:
            raise ValueError("another version of Apex wrote it")
        effects = SideEffects(start["side_effects"]["mode"], tuple(start["side_effects"]["allow"]))
        self._starts.append(
            (start["fingerprint"], Design.from_json(start["design"]), effects, start["sandbox"])
        )
        self._ending = INTERRUPTED

    def run(self) -> Run | None:
        """None if nothing was started."""
        if not self._starts:
            return None
        sandboxes = [sandbox for *_, sandbox in self._starts]
        return Run(
            *self._starts[0][:3],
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
            replayed.note(entry)
    except (KeyError, TypeError, IndexError, ValueError) as error:
        raise journal.damaged(folder / journal.LOG, f"an entry does not fit ({error!r})") from None
    return replayed
