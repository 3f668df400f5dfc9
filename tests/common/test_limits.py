import json
import re
import subprocess
import sys

import pytest

from apex_refinery.common import limits
from case_files import read_cases
from support import PROJECT

CONSTANTS = {name: value for name, value in vars(limits).items() if name.isupper() and name != "MEGABYTE"}
UNITS = {"": 1, " kB": 1024, " MB": limits.MEGABYTE}


def stated():
    """The numbers in each row of the manual's tables, and the constants that it names."""
    page = (PROJECT / "docs/reference/limits.md").read_text(encoding="utf-8")
    for limit, names in re.findall(
        r"(?m)^\| .+ \| (.*\d.*) \| (`[A-Z_`, ]+`|the request's schema) \|$", page
    ):
        numbers = re.findall(r"(\d(?:,?\d)*)( [kM]B)?", limit)
        yield [int(it.replace(",", "")) * UNITS[unit] for it, unit in numbers], re.findall(r"`(\w+)`", names)


def test_the_manual_states_each_limit_once_and_as_the_code_has_it():
    pairs = [pair for numbers, names in stated() if names for pair in zip(names, numbers, strict=True)]
    assert sorted(pairs) == sorted(CONSTANTS.items())


def test_the_schemas_agree():
    request, experiment = (
        json.loads((PROJECT / f"26_schemas/{name}.schema.json").read_bytes())
        for name in ("inputs/improve_skill", "records/experiment")
    )
    assert [numbers for numbers, names in stated() if not names] == [[request["$defs"]["texts"]["maxItems"]]]
    assert request["$defs"]["text"]["maxLength"] == limits.INPUT_BYTES
    assert experiment["properties"]["variants"]["maxProperties"] == limits.VARIANTS


def test_every_limit_is_applied():
    source = "".join(it.read_text(encoding="utf-8") for it in (PROJECT / "25_automation").rglob("*.py"))
    assert set(re.findall(r"\blimits\.([A-Z_]{2,})", source)) - {"MEGABYTE"} == CONSTANTS.keys()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_the_quick_ones_hold_in_a_real_process_under_a_cap():
    """benchmarks/limits.py, with no names, tries the large ones too."""
    quick = "front-matter yaml-depth yaml-aliases symbolic-links evidence lesson task hook variants condition"
    command = [sys.executable, PROJECT / "benchmarks/limits.py", *quick.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(?m)^\| (\S+) \| \d", done.stdout) == quick.split()


def test_prompts_whose_short_hashes_meet_in_a_large_set_stay_two_cases(tmp_path):
    (tmp_path / "cases.yaml").write_text("".join(f"- prompt: Go {n}\n" for n in (7276, 24232, 1)))
    first, second, other = (case.id for case in read_cases(tmp_path / "cases.yaml"))
    assert first != second and first[:13] == second[:13] and len(other) == 13
