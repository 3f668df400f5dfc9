"""Report dangling and missing links."""

import runpy
import sys
from pathlib import Path

shared = runpy.run_path(str(Path(__file__).resolve().parents[1] / "run_apex.py"))
sys.exit(shared["run"]("check", "traceability"))
