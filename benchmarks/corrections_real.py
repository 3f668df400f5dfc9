"""Precision and recall of capture on real turns, which are other people's and are kept outside the checkout.

Usage: python benchmarks/corrections_real.py FILE... [--errors]

A file has one line for each row of a Claude Code conversation:

    # SOURCE    a new conversation          ! an interruption
    + TEXT      a correction                - TEXT another turn         . TEXT a turn with no label

Each conversation is replayed as a transcript in which a skill is in use in every turn, and every reply is
"Done.". So this measures which turns are taken for corrections, and not which skill gets the blame.
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.failures.capture.corrections.rules import is_correction
from apex_refinery.failures.capture.reader import captures_of

WORK = [{"type": "text", "text": "Done."}]


def rows_for(line: str) -> Iterator[tuple[dict[str, object], str]]:
    """Each row, with its label if it has one."""
    mark, text = line[0], line[2:].replace("\\n", "\n")
    content = "[Request interrupted by user]" if mark == "!" else text
    yield {"type": "user", "message": {"content": content}}, line if mark in "+-" else ""
    if mark != "!":
        yield {"type": "assistant", "attributionSkill": "any-skill", "message": {"content": WORK}}, ""


def judged(file: Path, scratch: Path) -> Iterator[tuple[str, str | None]]:
    """Each labelled line, with the sign that capture saw in it."""
    for conversation in f"\n{file.read_text('utf-8')}".split("\n# ")[1:]:
        rows = [row for line in filter(None, conversation.split("\n")[1:]) for row in rows_for(line)]
        scratch.write_text("".join(json.dumps(row) + "\n" for row, _ in rows))
        found = captures_of(scratch, is_correction, print, with_doubtful=True)
        signs = {int(it.place.rpartition(":")[2]): it.sign for it in found if it.kind == "correction"}
        yield from ((line, signs.get(number)) for number, (_, line) in enumerate(rows, 1) if line)


def share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part} of {whole})" if whole else "none"


def main() -> None:
    print("| file | turns | precision | recall | found or doubtful | right, by sign |\n" + "|---" * 6 + "|")
    for file in (Path(it) for it in sys.argv[1:] if it != "--errors"):
        with tempfile.TemporaryDirectory() as folder:
            turns = list(judged(file, Path(folder, "talk.jsonl")))
        real = Counter(sign for line, sign in turns if line[0] == "+")
        flagged = Counter(sign for _, sign in turns if sign not in (None, "doubt"))
        right = sum(real[sign] for sign in flagged)
        shares = (right, flagged.total()), (right, real.total()), (right + real["doubt"], real.total())
        signs = ", ".join(f"{sign} {real[sign]} of {number}" for sign, number in flagged.most_common())
        print(f"| {file.stem} | {len(turns)} | {' | '.join(share(*it) for it in shares)} | {signs} |")
        for line, sign in turns if "--errors" in sys.argv else ():
            if (line[0] == "+") != (sign in flagged):
                print(sign, line[:200])


if __name__ == "__main__":
    main()
