"""Report skills that were added, edited, moved or deleted with no change record."""

import runpy
import sys
from pathlib import Path

shared = runpy.run_path(str(Path(__file__).resolve().parents[1] / "run_apex.py"))
sys.exit(shared["run"]("check", "skill-drift"))
