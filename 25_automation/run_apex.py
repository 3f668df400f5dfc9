"""What the entry scripts share: run one `apex` command on the repository that holds them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def run(*command: str) -> int:
    arguments = ["-C", str(HERE), *command, *sys.argv[1:]]
    try:
        from apex_refinery.cli.main import main
    except ImportError:
        # pipx and `uv tool` install the command without making the package importable.
        program = shutil.which("apex")
        if program and _is_ours(program):
            return subprocess.call([program, *arguments])
        print(_what_to_install(), file=sys.stderr)
        return 2
    sys.argv[1:] = arguments
    return main()


def _is_ours(program: str) -> bool:
    """Other tools are called `apex` too."""
    answer = subprocess.run([program, "--version"], capture_output=True, check=False)
    return answer.stdout.startswith(b"apex-refinery ")


def _what_to_install() -> str:
    wheels = sorted(HERE.glob("vendor/apex_refinery-*.whl"))
    source = os.path.relpath(wheels[-1]) if wheels else "PATH_OR_GIT_URL_OF_APEX"
    return (
        f"error: this script needs the apex-refinery package, and {sys.executable} lacks it.\n"
        f"Install it with Python 3.11 or later: python3 -m pip install {source}\n"
        "It is not on PyPI. APEX_PACKAGE in .github/workflows/apex_structure_check.yml says where CI gets it."
    )
