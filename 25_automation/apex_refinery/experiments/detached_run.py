"""Starting a run that outlives the terminal."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.scheduler import journal
from apex_refinery.experiments.runs import RunOptions, RunStart, claim
from apex_refinery.repository.session import Notify

_SECONDS_TO_BEGIN = 120


def detach(start: RunStart, options: RunOptions, notify: Notify) -> None:
    """Returns once the run has begun, or has ended. A refusal to begin, or a sudden end, is raised here."""
    folder = claim(start, notify)
    logged_before, deadline = _size(folder / journal.LOG), time.monotonic() + _SECONDS_TO_BEGIN
    child = _spawn(start, options, folder)
    while (
        child.poll() is None and _size(folder / journal.LOG) == logged_before and time.monotonic() < deadline
    ):
        time.sleep(0.02)
    if child.poll() is not None:
        _require_no_failure(folder)
    # A caller that lives on, such as the MCP server, would otherwise collect zombies.
    threading.Thread(target=child.wait, daemon=True).start()


def _require_no_failure(folder: Path) -> None:
    try:
        said = json.loads((folder / "result.json").read_bytes())
    except ValueError:
        raise ApexError(
            f"The process for {folder.name} ended without a result. It was killed, or the disk is full.",
            f"{folder / 'progress.log'} may say more. `apex experiment run {folder.name} --yes` resumes it.",
        ) from None
    if "error" in said:
        raise ApexError(said["error"], said["remedy"])


def _spawn(start: RunStart, options: RunOptions, folder: Path) -> "subprocess.Popen[bytes]":
    flags = {
        "--commit": options.commit is True,
        "--no-commit": options.commit is False,
        "--allow-live": options.allow_live,
        "--keep-transcripts": options.keep_transcripts,
        f"--scheduler={options.scheduler}": options.scheduler is not None,
        "--accept-no-sandbox": options.scheduler is not None and options.unconfined,
    }
    command = [sys.executable, "-P", "-m", "apex_refinery", "experiment", "run", start.id, "--yes", "--json"]
    own_console = 0
    if sys.platform == "win32":
        # With no console at all, each command of each trial would open a window.
        own_console = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with open(folder / "result.json", "wb") as out, open(folder / "progress.log", "wb") as err:
        return subprocess.Popen(
            [*command, *(flag for flag, is_set in flags.items() if is_set)],
            cwd=start.worktree.root,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
            creationflags=own_console,
        )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
