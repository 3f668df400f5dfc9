"""`apex check` with no cache, with and without the fast paths: `python benchmarks/read_yaml.py ARCHIVE`.

The records are generated: many proposals in one repository, and one large result in another.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from experiment import CASES, PROMPTS, stand_in, write_workload
from governed import APEX, govern, run
from measure import side_by_side

_CHECK = """
import sys
from apex_refinery.cli.main import main
from apex_refinery.common import flow, yaml_io
def no_rows(text, start):
    raise ValueError
if sys.argv.pop() == "slow":
    yaml_io._load_simple, flow._row_lists  # Fails if a fast path is renamed.
    yaml_io._load_simple, flow._row_lists = yaml_io._load_with_pyyaml, no_rows
main()
"""


def print_row(name: str, folder: Path, repeats: int) -> None:
    def drop_cache(_: str) -> None:
        shutil.rmtree(folder / ".git/apex/cache", ignore_errors=True)

    commands = {it: [sys.executable, "-c", _CHECK, "check", "--json", it] for it in ("fast", "slow")}
    fast, slow = side_by_side(commands, folder, repeats, drop_cache).values()
    assert fast.last.exit_code == 0 and fast.last.output == slow.last.output
    print(f"| {name} | {fast.cpu:.2f} | {slow.cpu:.2f} | {slow.cpu / fast.cpu:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("--proposals", type=int, default=2_000)
    parser.add_argument("--rounds", type=int, default=10, help=f"each has {CASES * len(PROMPTS):,} trials")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    print("| repository, CPU s | fast paths | PyYAML's C loader alone | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, stand_in(0) as url:
        govern(given.archive, records := Path(scratch, "records"), 100, given.proposals)
        print_row(f"{given.proposals:,} proposals", records, given.repeats)
        (result := Path(scratch, "result")).mkdir()
        write_workload(result, url)
        size = "--rounds", str(given.rounds), "--stopping", "fixed", "--max-trials", str(10**6)
        report = run(result, APEX, "experiment", "run", "experiment.yaml", *size, "--yes", "--json")
        assert json.loads(report)["variants"]["B"]["passed"] == CASES * given.rounds
        print_row(f"one result of {CASES * len(PROMPTS) * given.rounds:,} trials", result, given.repeats)


if __name__ == "__main__":
    main()
