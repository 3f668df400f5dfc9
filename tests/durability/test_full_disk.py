import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROJECT

_MOUNTED = ("unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"')


def test_on_a_disk_that_really_fills(tmp_path):
    if not shutil.which("unshare"):
        pytest.skip("needs Linux's unshare, to mount a small disk")
    tried = subprocess.run([*_MOUNTED, tmp_path, "true"], capture_output=True, text=True, check=False)
    if tried.returncode:
        pytest.skip(f"a small disk cannot be mounted here: {tried.stderr.strip()}")
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-qs",
        "--tb=short",
        Path(__file__).with_name("on_a_small_disk.py"),
    ]
    tests += ["-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"]
    assert subprocess.run([*_MOUNTED, tmp_path, *tests], cwd=PROJECT, check=False).returncode == 0
