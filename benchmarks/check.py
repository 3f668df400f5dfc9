"""Warm `apex check` beside the linting peers: `python benchmarks/check.py ARCHIVE`.

Run `benchmarks/peers.py` first, then this with no network.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import peers
from governed import APEX, govern
from measure import side_by_side

TARGET_SPEED_UP = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("--skills", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cache", type=Path, default=peers.DEFAULT_CACHE, help="where the peers are")
    arguments = parser.parse_args()
    if not peers.LINTERS.is_installed(arguments.cache):
        parser.error("run benchmarks/peers.py first")
    theirs = peers.commands(arguments.cache.resolve())
    # The cold run goes first in each round, and leaves the cache that the warm run uses.
    ours = {"apex check, cold": [APEX, "check", "--json"], "apex check, warm": [APEX, "check", "--json"]}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        govern(arguments.archive, folder, arguments.skills)

        def drop_cache(name: str) -> None:
            if name.endswith("cold"):
                shutil.rmtree(folder / ".git/apex/cache")

        results = side_by_side(ours | theirs, folder, arguments.repeats, drop_cache)
    for name in ours:
        assert json.loads(results[name].last.output) == {"skills": arguments.skills, "findings": []}
    fastest = min(results[name].wall for name in theirs)
    print(f"| {arguments.skills:,} skills | wall s (range) | CPU s | peak MB | fastest peer / wall |")
    print("|---" * 5 + "|")
    for name, row in results.items():
        wall = f"{row.wall:.2f} ({row.fastest:.2f}-{row.slowest:.2f})"
        print(f"| {name} | {wall} | {row.cpu:.2f} | {row.peak_megabytes:.0f} | {fastest / row.wall:.1f} |")
    holds = results["apex check, warm"].wall * TARGET_SPEED_UP <= fastest
    print(f"\nAt least {TARGET_SPEED_UP} times faster than the fastest peer: {'met' if holds else 'missed'}.")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
