"""Wall time, CPU time and peak memory of whole commands, child processes included. Linux only."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SAMPLE_SECONDS = 0.01


class Run(NamedTuple):
    wall: float
    cpu: float
    peak_megabytes: float
    exit_code: int
    output: bytes


class Summary(NamedTuple):
    """Times are medians in seconds. `last` is there to check that the command did its work."""

    wall: float
    fastest: float
    slowest: float
    cpu: float
    peak_megabytes: float
    last: Run


def measure(argv: Sequence[str], cwd: Path, *, watch_memory: bool = False) -> Run:
    """Run once. Without `watch_memory` the peak is that of the largest single process."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(
            argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL
        )
        peak_kilobytes = 0
        while watch_memory and not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            peak_kilobytes = max(peak_kilobytes, _resident_kilobytes(child.pid))
            time.sleep(_SAMPLE_SECONDS)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        peak = (peak_kilobytes or usage.ru_maxrss) / 1024
        return Run(wall, usage.ru_utime + usage.ru_stime, peak, child.returncode, output.read())


def _resident_kilobytes(pid: int, parents_memory: str = "") -> int:
    """Summed over a process and its descendants. Pages that they share count once for each."""
    total = 0
    with suppress(OSError):
        memory = Path(f"/proc/{pid}/statm").read_text()
        # Until a new child has loaded its program, it shows its parent's memory as its own.
        if memory != parents_memory:
            total += int(memory.split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_resident_kilobytes(int(child), memory) for child in children.read_text().split())
    return total


def side_by_side(
    commands: Mapping[str, Sequence[str]],
    cwd: Path,
    repeats: int,
    before: Callable[[str], object] | None = None,
) -> dict[str, Summary]:
    """Take turns, so that a busy spell slows every command. `before` gets each one's name before it runs.

    The first round is not timed: it warms the page cache and samples memory, which costs CPU.
    """
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for turn in range(repeats + 1):
        for name, argv in commands.items():
            if before:
                before(name)
            runs[name].append(measure(argv, cwd, watch_memory=turn == 0))
    return {name: _summary(first, timed) for name, (first, *timed) in runs.items()}


def _summary(first: Run, timed: list[Run]) -> Summary:
    walls = [run.wall for run in timed]
    cpu = statistics.median(run.cpu for run in timed)
    return Summary(statistics.median(walls), min(walls), max(walls), cpu, first.peak_megabytes, timed[-1])
