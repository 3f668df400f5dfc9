"""Print a context packet: `[SKILL] --persona P [--task T]`."""

import runpy
import sys
from pathlib import Path

root = Path(__file__).resolve().parents[1]
shared = runpy.run_path(str(root / "25_automation/run_apex.py"))
sys.exit(shared["run"]("context"))
