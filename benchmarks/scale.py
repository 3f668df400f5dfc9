"""Every command at the usual size and at ten times it: `python benchmarks/scale.py ARCHIVE`.

Times are CPU seconds, children included, of one run. The floor starts Python, imports the command line,
stats every file once, and parses each recorded trial as JSON. A run that a command leaves in the background
counts as its child. Each `--axis` needs one core, so two can run at once. Linux only.
"""

import argparse
import ctypes
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from experiment import stand_in
from governed import APEX, run
from scale_coverage import gaps
from scale_repositories import USUAL_SIZES, Servers, Shape, prepare, write_inputs
from scale_step import Step
from scale_steps import STEPS

GROWTH = 10
# Single runs on a shared machine differ by this much.
_NOISE = 1.25
_PR_SET_CHILD_SUBREAPER = 36
_FLOOR = """
import json, os, apex_refinery.cli.main
folders = ["."]
while folders:
    for entry in os.scandir(folders.pop()):
        if entry.is_dir():
            folders += [] if entry.name == ".git" else [entry.path]
        elif entry.stat() and entry.name.startswith("EXP-"):
            for line in open(entry.path):
                line.startswith('- {"') and json.loads(line[2:])
"""


class Cost(NamedTuple):
    cpu: float
    megabytes: float
    did_its_job: bool
    named: dict[str, str]
    """What the groups of its proof matched."""


def apart(work: Callable[..., Any], *arguments: object) -> Any:
    """A child's peak memory counts the most that its parent ever held, so this process holds little."""
    with ProcessPoolExecutor(1) as worker:
        return worker.submit(work, *arguments).result()


def cost_of_step(name: str, folder: Path, values: dict[str, str]) -> Cost:
    step = next(it for it in STEPS if it.name == name)
    if step.before:
        values |= step.before(folder, values) or {}
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    words = [Template(word).safe_substitute(values) for word in shlex.split(step.command)]
    return cost_of([APEX, *words], step, folder, values)


def cost_of(argv: list[str], step: Step, folder: Path, values: dict[str, str]) -> Cost:
    with tempfile.TemporaryFile() as errors:
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, cwd=folder, stdin=pipe, stdout=pipe, stderr=errors) as child:
            try:
                output = step.talk(child, values) if step.talk else b""
            finally:
                child.stdin.close()
            output += child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        usages = [usage]
        with suppress(ChildProcessError):  # Raised once nothing that it started is left.
            while True:
                usages.append(os.wait4(-1, 0)[2])
        proof = re.search(Template(step.proof).safe_substitute(values).encode(), output)
        did_its_job = bool(proof) and child.returncode == step.exit_code
        if not did_its_job:
            errors.seek(0)
            said = (output[-1500:] + errors.read()[-1500:]).decode(errors="replace")
            print(f"`{step.name}` did not do its job (exit {child.returncode}):\n{said}", file=sys.stderr)
    named = {name: text.decode() for name, text in proof.groupdict().items()} if proof else {}
    cpu = sum(it.ru_utime + it.ru_stime for it in usages)
    return Cost(cpu, max(it.ru_maxrss for it in usages) / 1024, did_its_job, named)


def play(steps: list[Step], folder: Path, shape: Shape, servers: Servers) -> dict[str, Cost]:
    inputs = folder.with_name(f"{folder.name}-inputs")
    write_inputs(inputs, shape, servers)
    subjects = json.loads(run(folder, APEX, "check", "skill-drift", "--json"))["skills"]
    values = {"inputs": str(inputs), "subjects": subjects, "trials": shape.trials, "half": shape.trials // 2}
    costs = {}
    for step in steps:
        costs[step.name] = cost = apart(cost_of_step, step.name, folder, values)
        values |= cost.named
        print(f"{folder.name}: {step.name}: {cost.cpu:.2f} s, {cost.megabytes:.0f} MB", file=sys.stderr)
    floor = [sys.executable, "-c", _FLOOR], Step("floor", "", ""), folder, {}
    floors = (apart(cost_of, *floor) for _ in range(3))
    return {"floor": min(floors), **costs}


def chosen_steps(axis: str, prefixes: list[str]) -> list[Step]:
    """Those asked for, with the earlier ones that they need."""
    steps = [step for step in STEPS if axis in step.axes]
    wanted = {step.name for step in steps if step.name.startswith(tuple(prefixes or [""]))}
    for step in reversed(steps):
        if step.name in wanted:
            wanted.add(step.needs)
    return [step for step in steps if step.name in wanted]


def print_table(axis: str, size: int, usual: dict[str, Cost], large: dict[str, Cost]) -> None:
    print(f"| CPU s | {size:,} {axis} | {size * GROWTH:,} | growth | / floor | peak MB, both sizes |")
    print("|---" * 6 + "|")
    for name, cost in large.items():
        ratios = f"{cost.cpu / usual[name].cpu:.1f} | {cost.cpu / large['floor'].cpu:.1f}"
        peaks = f"{usual[name].megabytes:.0f}, {cost.megabytes:.0f}"
        print(f"| {name} | {usual[name].cpu:.2f} | {cost.cpu:.2f} | {ratios} | {peaks} |")
    print(flush=True)


def measure_axis(axis: str, arguments: argparse.Namespace, home: Path, servers: Servers) -> list[str]:
    """Print its table. Returns what is wrong."""
    steps, size = chosen_steps(axis, arguments.command), USUAL_SIZES[axis] // arguments.shrink
    if not steps:
        return []
    costs = []
    for each in (size, size * GROWTH):
        folder, shape = home / f"{axis}-{each}", Shape(**{axis: each})
        apart(prepare, arguments.archive, folder, shape, servers)
        costs.append(play(steps, folder, shape, servers))
    usual, large = costs
    print_table(axis, size, usual, large)
    failed = [name for name in large if not (usual[name].did_its_job and large[name].did_its_job)]
    steep = [name for name in large if large[name].cpu > usual[name].cpu * GROWTH * _NOISE]
    return [
        *(f"`{name}` did not do its job among many {axis}." for name in failed),
        *(f"`{name}` grew faster than the {axis}." for name in steep),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("--axis", action="append", choices=USUAL_SIZES, help="default: all three")
    parser.add_argument("--command", action="append", default=[], help="only the rows that start like this")
    parser.add_argument("--keep", type=Path, help="keep the repositories in this folder, and use them again")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes by this, for a quick try")
    arguments = parser.parse_args()
    if not any(chosen_steps(axis, arguments.command) for axis in arguments.axis or USUAL_SIZES):
        parser.error(f"no such row. They are: {'; '.join(step.name for step in STEPS)}")
    # A shell's background job ignores Ctrl-C, and so would the review page, which is stopped that way.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as scratch,
        stand_in(0) as url,
        socket.create_server(("127.0.0.1", 0)) as unread,
    ):
        servers = Servers(url, f"http://127.0.0.1:{unread.getsockname()[1]}/v1")
        # `install` and `doctor` must not meet this user's agents.
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        os.environ.clear()
        os.environ.update(kept, HOME=scratch, LANG="C.UTF-8")
        home, axes = (arguments.keep or Path(scratch)).resolve(), arguments.axis or USUAL_SIZES
        faults = apart(gaps) + [it for axis in axes for it in measure_axis(axis, arguments, home, servers)]
    print("\n".join(faults) or "Every command did its job, and none grew faster than the repository.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
