import subprocess
import sys

from support import PROJECT


def test_each_command_and_each_tool_that_writes_has_a_scale_step_or_a_reason():
    code = "import scale_coverage as it; print(it.gaps()); del it.STEPS[:2]; print(it.gaps())"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT / "benchmarks", text=True)
    whole, without_the_first_steps = said.splitlines()
    assert whole == "[]"
    assert "`status` has no step" in without_the_first_steps
