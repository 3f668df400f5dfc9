"""Peak memory of `apex capture` on 500 MB transcripts, and the time of a hook with nothing to do.

Usage: python benchmarks/capture.py [memory | hook]. Linux only. It needs 500 MB in the temporary folder.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from measure import measure

APEX, HOOK = (str(Path(sys.executable).with_name(name)) for name in ("apex", "apex-hook"))
RECORDING = (Path(__file__).parents[1] / "tests/failures/capture/transcripts/claude.jsonl").read_text()
MEGABYTES, REPEATS = 500, 41
PROMPT_ID = str(uuid.uuid4())


def conversations() -> Iterator[str]:
    """Each with ids of its own, so that each adds three captures."""
    for number in range(MEGABYTES * 2**20 // len(RECORDING) + 1):
        yield RECORDING.replace('"uuid": "', f'"uuid": "{number}')


def one_line(start: str, unit: str, end: str) -> Iterator[str]:
    yield start
    yield from (unit * (2**20 // len(unit) + 1) for _ in range(MEGABYTES))
    yield f"{end}\n{RECORDING}"


def memory(repository: Path) -> None:
    row = '{"type": "user", "message": {"content": '
    shapes = {
        "ordinary rows": conversations(),
        "one conversation, repeated": (RECORDING for _ in conversations()),
        "one line, one text": one_line(f'{row}"', r"a \"quoted\" line\n", '"}}'),
        "one line, small values": one_line(f"{row}[", '{"a": "b"}, ', "{}]}}"),
    }
    print("| 500 MB of | captures | peak | time |\n|---|---|---|---|")
    for name, pieces in shapes.items():
        with (path := repository.parent / "large.jsonl").open("w") as file:
            file.writelines(pieces)
        run = measure([APEX, "capture", str(path), "--json"], repository)
        found = len(json.loads(run.output)["mistakes"])
        print(f"| {name} | {found:,} | {run.peak_megabytes:.0f} MB | {run.wall:.1f} s |", flush=True)


def hook(repository: Path) -> None:
    (transcript := repository.parent / "talk.jsonl").write_text(RECORDING * 200)
    with transcript.open("a") as file:
        print(
            json.dumps({"type": "user", "promptId": PROMPT_ID, "message": {"content": "Go on."}}), file=file
        )
    done = {"status": "completed", "content": [{"type": "text", "text": "Done."}]}
    payloads = {
        "an ordinary prompt": (
            "UserPromptSubmit",
            {"prompt": "Thanks. Next: add `total` to the report, please."},
        ),
        "a skill with no memory": ("PostToolUse", {"tool_name": "Skill", "tool_input": {"skill": "greet"}}),
        "an error with no skill": ("PostToolUseFailure", {"tool_name": "Bash", "error": "Exit code 1\nNo"}),
        "a sub-agent's success": ("PostToolUse", {"tool_name": "Agent", "tool_response": done}),
        "a stop": ("SubagentStop", {}),
    }
    print("| payload | bare Python | `apex-hook` | `apex hook` |\n|---|---|---|---|")
    for name, (event, fields) in payloads.items():
        usual = {"hook_event_name": event, "transcript_path": str(transcript), "prompt_id": PROMPT_ID}
        bare, *hooks = medians(repository, json.dumps(usual | fields))
        cells = " | ".join(f"{it * 1000:.0f} ms ({it / bare:.1f} times)" for it in hooks)
        print(f"| {name} | {bare * 1000:.0f} ms | {cells} |", flush=True)


def medians(repository: Path, payload: str) -> list[float]:
    """The commands take turns, so that a busy spell slows each."""
    commands = ([sys.executable, "-c", "pass"], [HOOK], [APEX, "hook"])
    rounds = [[timed(argv, repository, payload) for argv in commands] for _ in range(REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def timed(argv: list[str], repository: Path, payload: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(argv, input=payload.encode(), cwd=repository, capture_output=True, check=True)
    assert not done.stdout + done.stderr, done
    return time.perf_counter() - started


def governed(folder: Path) -> Path:
    (folder / ".gitconfig").write_text("[user]\nname = Benchmark\nemail = benchmark@example.com\n")
    os.environ.update(HOME=str(folder), XDG_STATE_HOME=str(folder))
    (skill := folder / "atlas/skills/greet").mkdir(parents=True)
    (skill / "SKILL.md").write_text(
        "---\nname: greet\ndescription: Greet a customer by name.\n---\n\nGreet.\n"
    )
    git = (["git", "init"], ["git", "add", "."], ["git", "commit", "-m", "Add a skill"])
    for argv in (*git, [APEX, "init", "--install-from", "apex-refinery"]):
        subprocess.run(argv, cwd=folder / "atlas", capture_output=True, check=True)
    return folder / "atlas"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        repository = governed(Path(scratch))
        for part in (hook, memory):
            if sys.argv[1:] in ([], [part.__name__]):
                part(repository)
