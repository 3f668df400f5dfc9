"""An agent that keeps each prompt in the folder that it is given, and plays the next move listed there."""

import json
import sys
from pathlib import Path

desk = Path(sys.argv[1])
turn = len(list(desk.glob("prompt-*")))
(desk / f"prompt-{turn}").write_bytes(sys.stdin.buffer.read())
moves = json.loads((desk / "moves").read_text())
exec(moves[min(turn, len(moves) - 1)], {"Path": Path, "desk": desk, "sys": sys})
