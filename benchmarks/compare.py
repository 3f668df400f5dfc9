"""This installation beside another version of Apex: `python benchmarks/compare.py ARCHIVE OTHER_APEX`.

OTHER_APEX is the `apex` command of an earlier version, in another virtual environment. It sets up the
repositories, so that both can read them. The two take turns on the workloads of the other benchmarks, each in
its own copy. Exits 1 if this one is more than 15% slower on any.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from experiment import stand_in, write_workload
from governed import APEX, SECONDS_TO_SETTLE, govern, proposal_flags, run
from measure import Run, measure

MOST_SLOWER = 1.15


class Pair:
    """Two copies of a repository, since each version keeps a cache of its own."""

    def __init__(self, original: Path, other_apex: str, repeats: int) -> None:
        self._folders = {APEX: original, other_apex: original.with_name(f"{original.name}-copy")}
        self._repeats, self.ratios = repeats, []
        shutil.copytree(original, self._folders[other_apex], symlinks=True)
        time.sleep(SECONDS_TO_SETTLE)
        run(self._folders[other_apex], "git", "status")

    def compare(self, name: str, arguments: Callable[[], Sequence[str]], cold: bool = False) -> None:
        runs: dict[str, list[Run]] = {apex: [] for apex in self._folders}
        for _ in range(self._repeats + 1):
            words = arguments()
            for apex, folder in self._folders.items():
                if cold:
                    shutil.rmtree(folder / ".git/apex/cache", ignore_errors=True)
                runs[apex].append(measure([apex, *words], folder))
                assert runs[apex][-1].exit_code in (0, 1), runs[apex][-1].output
        # The first turn warms the caches. Noise only ever adds time, so the fastest run is the truest.
        this, other = (min(it.wall for it in timed[1:]) for timed in runs.values())
        self.ratios.append(this / other)
        print(f"| {name} | {other:.3f} | {this:.3f} | {this / other:.2f} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("other_apex")
    parser.add_argument("--skills", type=int, default=10_000)
    parser.add_argument("--proposals", type=int, default=1_000)
    parser.add_argument("--repeats", type=int, default=5)
    given, numbers = parser.parse_args(), itertools.count(10**6)
    print("| command | other, seconds | this, seconds | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, stand_in(0) as url:
        skill = govern(
            given.archive, Path(scratch, "skills"), given.skills, given.proposals, given.other_apex
        )[0]
        large = Pair(Path(scratch, "skills"), given.other_apex, given.repeats)
        large.compare("lint", lambda: ["lint", ".", "--json"])
        large.compare("lint, one skill", lambda: ["lint", str(skill), "--json"])
        large.compare("check, no cache", lambda: ["check", "--json"], cold=True)
        large.compare("check", lambda: ["check", "--json"])
        large.compare("status", lambda: ["status", "--json"])
        large.compare("improve-skill", lambda: ["improve-skill", skill.name, *proposal_flags(next(numbers))])
        Path(scratch, "trials").mkdir()
        write_workload(Path(scratch, "trials"), url, given.other_apex)
        small = Pair(Path(scratch, "trials"), given.other_apex, given.repeats)
        small.compare("experiment run", lambda: ["experiment", "run", "experiment.yaml", "--yes", "--json"])
    return int(max(*large.ratios, *small.ratios) > MOST_SLOWER)


if __name__ == "__main__":
    sys.exit(main())
