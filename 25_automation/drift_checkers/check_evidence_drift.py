"""Report files that no longer match their evidence packet."""

import runpy
import sys
from pathlib import Path

shared = runpy.run_path(str(Path(__file__).resolve().parents[1] / "run_apex.py"))
sys.exit(shared["run"]("check", "evidence"))
