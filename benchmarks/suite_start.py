"""How soon `apex test` starts its first trial when one of many skills changed, beside a warm `apex check`.

python benchmarks/suite_start.py ARCHIVE [--skills N]
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from governed import APEX, SECONDS_TO_SETTLE, govern, run
from measure import measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stand_in import StandIn

MOST_TIMES_CHECK = 2
CASES = [{"prompt": f"Task {it}", "assert": [{"type": "icontains", "value": "fix"}]} for it in range(5)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("--skills", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, StandIn() as server:
        (folder := Path(scratch, "skills")).mkdir()
        skill, runner = govern(arguments.archive, folder, arguments.skills)[0], Path(scratch, "runner.yaml")
        runner.write_text(
            json.dumps({"runner": {"kind": "openai", "base_url": server.url, "model": "small"}})
        )
        (skill / "evals").mkdir(exist_ok=True)
        (skill / "evals/cases.yaml").write_text(json.dumps(CASES))
        with open(skill / "SKILL.md", "a") as file:
            file.write("\nBe brief.\n")
        run(folder, "git", "switch", "-qc", "edit")
        run(folder, "git", "add", ".")
        run(folder, "git", "commit", "-qm", "Edit one skill")
        run(folder, APEX, "record", "--all", "--reason", "Shorter answers")
        time.sleep(SECONDS_TO_SETTLE)
        test = [APEX, "test", "--base", "main", "--runner", str(runner), "--yes", "--json"]
        checks, firsts, repeats = list[float](), list[float](), list[float]()

        def seconds_to_first_trial() -> float:
            server.requests.clear()
            began = time.monotonic()
            assert json.loads(measure(test, folder).output)["trials"] == len(CASES)
            return float(server.requests[0].at - began)

        for _ in range(arguments.repeats + 1):
            checks.append(measure([APEX, "check", "--json"], folder).wall)
            (folder / ".git/apex/cache/branch-subjects").unlink(missing_ok=True)
            firsts.append(seconds_to_first_trial())
            repeats.append(seconds_to_first_trial())
    # The first turn warms the caches.
    check, first, again = (statistics.median(it[1:]) for it in (checks, firsts, repeats))
    print(
        f"{arguments.skills:,} skills, warm check: {check:.2f} s. The first trial reaches the server after:"
    )
    print(f"  {first:.2f} s ({first / check:.1f} times) when the set of changed files is new")
    print(f"  {again:.2f} s ({again / check:.1f} times) when it is not")
    holds = first <= MOST_TIMES_CHECK * check
    print(f"At most {MOST_TIMES_CHECK} times: {'met' if holds else 'missed'}.")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
