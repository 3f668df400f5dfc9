"""Fuzz the project's readers, guided by coverage. It needs Linux or macOS, and `pip install atheris`.

    python fuzz/run.py                        every target in targets.py, for 60 CPU seconds each
    python fuzz/run.py --seconds 300 patch    one target
    python fuzz/run.py patch --replay FILE    one input again, with its traceback

A crash is an exception that is no error for users, a failed assertion in a target, or an input that takes
10 CPU seconds. The run goes on after one, and keeps the shortest input of each kind in `--crashes`.
Fix it, and add it to tests/fuzzing/test_crashes.py.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

import atheris

if TYPE_CHECKING:
    from bench import Bench
    from targets import Target

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
_HANG_SECONDS = 10


class Hang(BaseException):
    """No `except Exception` in a reader can hide it."""


def _hang(number: int, frame: FrameType | None) -> NoReturn:
    raise Hang


def _refuse_network(event: str, arguments: tuple[object, ...]) -> None:
    """A mutated file may name any host."""
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise AssertionError("a reader used the network")


class Campaign:
    def __init__(self, name: str, target: "Target", bench: "Bench", options: argparse.Namespace) -> None:
        self.name, self.target, self.bench, self.options = name, target, bench, options
        self.crashes: dict[str, bytes] = {}
        self.inputs = 0

    def run(self, corpus: Path) -> NoReturn:
        from mutation import mutated

        def mutate(data: bytes, most: int, seed: int) -> bytes:
            chance = random.Random(seed)
            return atheris.Mutate(data, most) if chance.random() < 0.25 else mutated(data, chance)[:most]

        corpus.mkdir()
        for number, sample in enumerate(self.target.samples(self.bench)):
            (corpus / str(number)).write_bytes(sample)
            self.attempt(sample)  # Loads the modules, so that they are instrumented before the clock starts.
        self.ends = time.process_time() + self.options.seconds
        flags = ["-max_len=65536", "-len_control=0", "-verbosity=0", f"-seed={self.options.seed}"]
        atheris.Setup([sys.argv[0], str(corpus), *flags], self._step, custom_mutator=mutate)
        atheris.Fuzz()
        raise AssertionError("libFuzzer never returns")

    def attempt(self, data: bytes) -> None:
        from apex_refinery.common.errors import ApexError, Unreadable

        signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
        try:
            with suppress(ApexError, Unreadable):
                self.target.read(self.bench, data)
        except (Exception, Hang) as error:
            self._keep(error, data)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _step(self, data: bytes) -> None:
        self.attempt(data)
        self.inputs += 1
        if time.process_time() + sum(os.times()[2:4]) > self.ends:
            print(f"{self.name}: {self.inputs:,} inputs, {len(self.crashes)} kinds of crash", flush=True)
            os._exit(bool(self.crashes))

    def _keep(self, error: BaseException, data: bytes) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        last = next((it for it in reversed(frames) if "apex_refinery" in it.filename), frames[-1])
        kind = f"{self.name}.{type(error).__name__}.{Path(last.filename).stem}.{last.name.strip('<>')}"
        if kind not in self.crashes or len(data) < len(self.crashes[kind]):
            self.crashes[kind] = data
            (self.options.crashes / kind).write_bytes(data)
            trace = "".join(traceback.format_exception(error))
            (self.options.crashes / f"{kind}.txt").write_text(trace, errors="backslashreplace")


def _set_up(scratch: Path) -> "Bench":
    from bench import Bench

    (scratch / "gitconfig").write_text("[user]\nname = Apex fuzzer\nemail = tests@example.com\n")
    os.environ.update(GIT_CONFIG_GLOBAL=str(scratch / "gitconfig"), GIT_CONFIG_NOSYSTEM="1")
    os.environ.update(HOME=str(scratch), XDG_STATE_HOME=str(scratch / "state"))
    tempfile.tempdir = str(scratch)
    bench = Bench(scratch)
    sys.addaudithook(_refuse_network)
    signal.signal(signal.SIGVTALRM, _hang)
    return bench


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--crashes", type=Path, default=Path(tempfile.gettempdir(), "apex-crashes"))
    parser.add_argument("--replay", type=Path)
    options = parser.parse_args()
    options.crashes = options.crashes.resolve()
    options.crashes.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch, atheris.instrument_imports(include=["apex_refinery"]):
        from targets import TARGETS

        if unknown := set(options.targets) - TARGETS.keys():
            parser.error(f"no target {', '.join(unknown)}; there are {', '.join(TARGETS)}")
        bench, failed = _set_up(Path(scratch)), False
        for name in options.targets or TARGETS:
            if options.replay:
                TARGETS[name].read(bench, options.replay.read_bytes())
            elif child := os.fork():  # libFuzzer runs once in a process.
                failed |= os.waitpid(child, 0)[1] != 0
            else:
                Campaign(name, TARGETS[name], bench, options).run(Path(scratch, f"corpus-{name}"))
    if failed:
        print(f"The inputs and their tracebacks are in {options.crashes}.")
    return failed


if __name__ == "__main__":
    sys.exit(main())
