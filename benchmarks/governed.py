"""Governed repositories of a chosen size, for the benchmarks."""

import hashlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path

from corpus import replicate

APEX = str(Path(sys.executable).with_name("apex"))
# The cache leaves alone any file that is younger than a coarse file system's clock tick.
SECONDS_TO_SETTLE = 2.2


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def new_repository(folder: Path) -> None:
    """With all that the folder holds committed."""
    run(folder, "git", "init", "-q", "-b", "main")
    for key, value in {
        "user.name": "benchmark",
        "user.email": "benchmark@example.com",
        "gc.auto": "0",
    }.items():
        run(folder, "git", "config", key, value)
    _commit(folder)


def govern(archive: Path, folder: Path, skills: int, proposals: int = 0, apex: str = APEX) -> list[Path]:
    """A committed, packed repository that passes `apex check`, with a warm cache. Returns its skills."""
    copies = replicate(archive, folder, skills)
    new_repository(folder)
    run(folder, apex, "init")
    if proposals:
        _file_many(folder, copies, proposals, apex)
        run(folder, apex, "sync")
        _commit(folder)
    run(folder, "git", "gc", "-q")
    time.sleep(SECONDS_TO_SETTLE)
    run(folder, "git", "status")
    checked = json.loads(run(folder, apex, "check", "--json"))
    assert checked["skills"] >= skills and not checked["findings"]
    return copies


def proposal_flags(number: int) -> list[str]:
    return [
        *("--failure", f"Run {number} asked six questions at once, and the user gave up"),
        *("--evidence", "User: one at a time, please"),
        *("--root-cause", "The rule about pacing comes last, after a long checklist"),
        *("--patch-summary", "Move the rule about pacing to the top"),
        *("--regression-test", "Given a vague idea, the first reply holds one question"),
        *("--verify", "Replay the conversation"),
    ]


def _commit(folder: Path) -> None:
    run(folder, "git", "add", ".")
    run(folder, "git", "commit", "-qm", "Add files")


def _file_many(folder: Path, skills: list[Path], count: int, apex: str) -> None:
    """File one proposal for real, and copy its four files over the skills, with new ids and true hashes."""
    filed = json.loads(run(folder, apex, "improve-skill", skills[0].name, *proposal_flags(0), "--json"))
    model = {path: (folder / path).read_text() for path in filed["files"]}
    rows = {row["name"]: row for row in json.loads(run(folder, apex, "list", "skills", "--json"))["items"]}
    first, unique = rows[skills[0].name], re.findall(r"-(\w{8})\.yaml", " ".join(model))[-1]
    for number in range(1, count):
        row = rows[skills[number % len(skills)].name]
        swaps = {filed["id"]: f"PROP-{row['name'][:40]}-{number:08x}", unique: f"{number:08x}"}
        swaps |= {first[key]: row[key] for key in ("path", "digest", "name")} | {"Run 0 ": f"Run {number} "}
        # The packet comes last, so that it can hold the hashes of the others.
        for path in sorted(model, key=lambda path: "evidence_packets" in path):
            text = _swapped(model[path], swaps)
            (folder / _swapped(path, swaps)).write_text(text)
            swaps[_sha256(model[path])] = _sha256(text)


def _swapped(text: str, swaps: dict[str, str]) -> str:
    for place, old in enumerate(swaps):
        text = text.replace(old, chr(0xE000 + place))
    for place, new in enumerate(swaps.values()):
        text = text.replace(chr(0xE000 + place), new)
    return text


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
