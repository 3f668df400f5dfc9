"""Try each limit on size, nesting and counts at its value and just past it, in a real process under a cap.

    python benchmarks/limits.py [NAME...]

The cap is 1 GB of data and 60 CPU seconds for each process. At the limit a command must work, and past it
the output must name the limit. A flood is one huge, deep or explosive input, which must be refused by name
or else be handled. Linux only. No peak is below this script's own size.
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

import limit_probes
import limit_probes_cases
import limit_probes_processes
import limit_probes_services
from mcp_client import McpClient
from probe import Flood, Probe, Site
from support import Repo

PROBES = (
    limit_probes.PROBES
    | limit_probes_cases.PROBES
    | limit_probes_processes.PROBES
    | limit_probes_services.PROBES
)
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


def attempt(probe: Probe | Flood, governed: Repo, *amount: int) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as exits:
        site = Site(governed.copy(Path(scratch, "atlas")), exits, Path(scratch, "input"))
        site.stdin.touch()
        command = [sys.executable, "-m", "apex_refinery", *probe.prepare(site, *amount)]
        is_server = command[-1] == "mcp"
        with site.stdin.open("rb") as given, tempfile.TemporaryFile() as out:
            child = subprocess.Popen(
                command,
                cwd=site.repo.root,
                stdin=subprocess.PIPE if is_server else given,
                stdout=subprocess.PIPE if is_server else out,
                stderr=out,
                preexec_fn=_cap,  # noqa: PLW1509
            )
            if is_server:
                with child.stdin, child.stdout:
                    os.write(out.fileno(), McpClient(child).call(*json.load(given)).encode())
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


def tried(probe: Probe | Flood, governed: Repo) -> tuple[list[Outcome], list[str]]:
    """Each attempt, and what is wrong."""
    if isinstance(probe, Probe):
        at, past = (attempt(probe, governed, probe.limit + more) for more in (0, 1))
        return [at, past], list(faults(probe, at, past))
    outcome = attempt(probe, governed)
    holds = outcome.code in probe.codes and probe.proof in outcome.said and "Traceback" not in outcome.said
    return [outcome], [] if holds else [f"exit {outcome.code}: {json.dumps(outcome.said[-500:])}"]


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "gitconfig").write_text("[user]\nname = Apex\nemail = apex@example.com\n")
        os.environ.update(GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", HOME=scratch, XDG_STATE_HOME=scratch)
        governed = Repo.create(Path(scratch, "atlas"))
        governed.apex("init", "--no-workflow")
        print("| probe | limit | CPU s at, past | peak MB at, past |\n|---|---|---|---|")
        for name in sys.argv[1:] or PROBES:
            outcomes, wrong = tried(probe := PROBES[name], governed)
            limit = f"{probe.limit:,}" if isinstance(probe, Probe) else "a flood"
            seconds = ", ".join(f"{it.seconds:.1f}" for it in outcomes)
            megabytes = ", ".join(f"{it.megabytes:.0f}" for it in outcomes)
            print(f"| {name} | {limit} | {seconds} | {megabytes} |", flush=True)
            for fault in wrong:
                print(f"FAILED {name} {fault}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
