"""Precision and recall of the classifier on the labelled turns beside this file.

Usage: python benchmarks/corrections.py [--errors]
`--errors` lists what is misjudged in the tuning part. The other parts' errors are never shown.
"""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from apex_refinery.failures.capture.corrections.rules import is_correction


class Judged(NamedTuple):
    text: str
    label: bool
    verdict: bool

    @property
    def is_held_out(self) -> bool:
        return int(hashlib.sha256(self.text.encode()).hexdigest(), 16) % 3 == 0


def judged(file: str = "corrections.yaml") -> list[Judged]:
    groups = yaml.safe_load(Path(__file__).with_name(file).read_text("utf-8"))
    turns = [(it if isinstance(it, dict) else {"text": it}, name) for name in groups for it in groups[name]]
    return [
        Judged(it["text"], name == "corrections", is_correction(it["text"], it.get("after", "Done.")))
        for it, name in turns
    ]


def row(name: str, turns: list[Judged]) -> str:
    right = sum(it.label and it.verdict for it in turns)
    flagged, real = sum(it.verdict for it in turns), sum(it.label for it in turns)
    shares = (f"{right / whole:.1%} ({right} of {whole})" for whole in (flagged, real))
    return f"| {name} | {len(turns)} | {' | '.join(shares)} |"


def tuning() -> list[Judged]:
    """A third of corrections.yaml, chosen by hash, is kept apart."""
    return [it for it in judged() if not it.is_held_out] + judged("corrections_hard.yaml")


def main() -> None:
    print("| part | turns | precision | recall |\n|---|---|---|---|")
    print(row("tuning", tuning()))
    if "--errors" not in sys.argv:
        print(row("kept apart", [it for it in judged() if it.is_held_out]))
        print(row("independent", judged("corrections_independent.yaml")))
    for it in tuning() if "--errors" in sys.argv else ():
        if it.label != it.verdict:
            print("missed" if it.label else "false ", repr(it.text))


if __name__ == "__main__":
    main()
