"""`apex improve-skill` in a large repository, beside its floor: `python benchmarks/improve_skill.py ARCHIVE`.

The floor imports the modules that the command imports, stats every file once, and makes two git commits of
one small file each. The second floor commits as much as the command: four new records, then five views.
"""

import argparse
import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path

from governed import APEX, govern, proposal_flags, run
from measure import side_by_side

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
for paths in sys.argv[2:]:
    names = [name.format(time.time_ns()) for name in paths.split(",")]
    for name in names:
        with open(name, "a") as file:
            file.write(f"# {time.time_ns()}\\n")
    subprocess.run(["git", "add", *names], check=True)
    subprocess.run(["git", "commit", "-qm", "Floor"], check=True)
"""


def same_size_commits(folder: Path) -> tuple[str, str]:
    """New files beside the last records, and copies of the last views, so that the real ones stay valid."""
    records, views = (
        run(folder, "git", "show", "--format=", "--name-only", it).split() for it in ("HEAD~", "HEAD")
    )
    for view in views:
        shutil.copy(folder / view, folder / f"{view}.floor")
    return ",".join(f"{path}.{{}}.floor" for path in records), ",".join(f"{view}.floor" for view in views)


def main() -> None:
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
        floor = [sys.executable, "-c", _FLOOR, modules]
        commands = {
            "apex improve-skill": [APEX],
            "floor": [*floor, "floor-records", "floor-views"],
            "floor, same-size commits": [*floor, *same_size_commits(folder)],
        }
        results = side_by_side(commands, folder, arguments.repeats, file_something_new)
        run(folder, APEX, "check")
    ours, floor, _ = results.values()
    assert json.loads(ours.last.output)["created"]
    assert all(row.last.exit_code == 0 for row in results.values())
    size = f"{arguments.skills:,} skills, {arguments.proposals:,} proposals"
    print(f"| {size} | wall s (range) | CPU s | peak MB | wall / floor |\n" + "|---" * 5 + "|")
    for name, row in results.items():
        wall = f"{row.wall:.2f} ({row.fastest:.2f}-{row.slowest:.2f})"
        print(f"| {name} | {wall} | {row.cpu:.2f} | {row.peak_megabytes:.0f} | {row.wall / floor.wall:.2f} |")


if __name__ == "__main__":
    main()
