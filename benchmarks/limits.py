"""Try each limit on size, nesting and counts at its value and just past it, in a real process under a cap.

    python benchmarks/limits.py [NAME...]

The cap is 1 GB of data and 60 CPU seconds for each process. At the limit a command must work, and past it
the output must name the limit. Linux only. No peak is below this script's own size.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from limit_probes import PROBES, Probe, Site
from support import Repo

CAP_BYTES, CAP_SECONDS = 2**30, 60


class Outcome(NamedTuple):
    code: int
    said: str
    seconds: float
    megabytes: float


def _cap() -> None:
    # Not RLIMIT_AS, which counts the address space that each thread reserves and never uses.
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def attempt(probe: Probe, amount: int, governed: Repo) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as exits:
        site = Site(governed.copy(Path(scratch, "atlas")), exits, Path(scratch, "input"))
        site.stdin.touch()
        command = [sys.executable, "-m", "apex_refinery", *probe.prepare(site, amount)]
        with site.stdin.open("rb") as given, tempfile.TemporaryFile() as out:
            child = subprocess.Popen(
                command,
                cwd=site.repo.root,
                stdin=given,
                stdout=out,
                stderr=out,
                preexec_fn=_cap,  # noqa: PLW1509
            )
            _, status, used = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            said = out.read().decode(errors="replace")
    return Outcome(child.returncode, said, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def faults(probe: Probe, at: Outcome, past: Outcome) -> Iterator[str]:
    def names_it(outcome: Outcome) -> bool:
        return probe.sign.format(probe.limit) in outcome.said

    if at.code not in probe.codes or probe.proof not in at.said or (probe.sign and names_it(at)):
        yield f"at the limit, exit {at.code}: {json.dumps(at.said[-500:])}"
    if past.code not in (0, 1, 2) or "Traceback" in past.said or not names_it(past):
        yield f"past it, exit {past.code}: {json.dumps(past.said[-500:])}"


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "gitconfig").write_text("[user]\nname = Apex\nemail = apex@example.com\n")
        os.environ.update(GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", HOME=scratch, XDG_STATE_HOME=scratch)
        governed = Repo.create(Path(scratch, "atlas"))
        governed.apex("init", "--no-workflow")
        print("| probe | limit | CPU s at, past | peak MB at, past |\n|---|---|---|---|")
        for name in sys.argv[1:] or PROBES:
            probe = PROBES[name]
            at, past = (attempt(probe, probe.limit + more, governed) for more in (0, 1))
            figures = f"{at.seconds:.1f}, {past.seconds:.1f} | {at.megabytes:.0f}, {past.megabytes:.0f}"
            print(f"| {name} | {probe.limit:,} | {figures} |", flush=True)
            for fault in faults(probe, at, past):
                print(f"FAILED {name} {fault}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
