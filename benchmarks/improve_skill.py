"""`apex improve-skill` in a large repository, beside its floor: `python benchmarks/improve_skill.py ARCHIVE`.

The floor imports the modules that the command imports, stats every file once, and makes two git commits of
one small file each.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from governed import APEX, govern, proposal_flags, run
from measure import side_by_side

TARGET_RATIO = 2

_LIST_MODULES = """
import sys
from apex_refinery.cli.main import run
assert run(sys.argv[1:]) == 0
print(",".join(name for name, module in sys.modules.items() if getattr(module, "__spec__", None)))
"""
_FLOOR = """
import gc, importlib, os, subprocess, sys, time
gc.disable()
for name in sys.argv[1].split(","):
    importlib.import_module(name)
folders = ["."]
while folders:
    for entry in os.scandir(folders.pop()):
        if not entry.is_dir():
            entry.stat()
        elif entry.name != ".git":
            folders.append(entry.path)
for name in ("floor-records", "floor-views"):
    with open(name, "w") as file:
        file.write(str(time.time()))
    subprocess.run(["git", "add", name], check=True)
    subprocess.run(["git", "commit", "-qm", name], check=True)
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("--skills", type=int, default=1000)
    parser.add_argument("--proposals", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, numbers = Path(scratch), itertools.count(arguments.proposals)
        target = govern(arguments.archive, folder, arguments.skills, arguments.proposals)[1].name

        def filing() -> list[str]:
            return ["improve-skill", target, *proposal_flags(next(numbers)), "--json"]

        def file_something_new(name: str) -> None:
            commands["apex improve-skill"][1:] = filing()

        modules = run(folder, sys.executable, "-c", _LIST_MODULES, *filing()).split()[-1]
        commands = {"apex improve-skill": [APEX], "floor": [sys.executable, "-c", _FLOOR, modules]}
        results = side_by_side(commands, folder, arguments.repeats, file_something_new)
        run(folder, APEX, "check")
    ours, floor = results.values()
    assert json.loads(ours.last.output)["created"]
    assert floor.last.exit_code == 0
    size = f"{arguments.skills:,} skills, {arguments.proposals:,} proposals"
    print(f"| {size} | wall s (range) | CPU s | peak MB | wall / floor |\n" + "|---" * 5 + "|")
    for name, row in results.items():
        wall = f"{row.wall:.2f} ({row.fastest:.2f}-{row.slowest:.2f})"
        print(f"| {name} | {wall} | {row.cpu:.2f} | {row.peak_megabytes:.0f} | {row.wall / floor.wall:.2f} |")
    holds = ours.wall <= TARGET_RATIO * floor.wall
    print(f"\nAt most {TARGET_RATIO} times the floor: {'met' if holds else 'missed'}.")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
