"""What `apex test` found, by skill, runner and model. It is untracked, and kept for each working tree."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from shutil import rmtree

import msgspec

from apex_refinery.common.files import file_lock, write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts.suite_design import USUAL_PASS_RATE, SuiteStatus
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.run_folders import folder_of

# A result is dropped, with its trials, once it is beyond both.
_RESULTS_KEPT = 50
_ALWAYS_KEPT_FOR = timedelta(days=30)


class Expectation(Struct):
    """What a run with no base is compared with. Failing does not lower it, so a rerun cannot hide a break."""

    known_failures: tuple[str, ...] = ()
    """Hashes of cases, so that an edited case is not excused."""
    pass_rate: float = USUAL_PASS_RATE


class PastTest(Struct, kw_only=True):
    """One skill's whole suite on one runner."""

    id: str
    """Also names the run's folder, which holds the whole result and the trials."""
    at: datetime
    skill: str
    path: str
    digest: str
    runner: str
    """Its name, or its file's path from the root."""
    is_file: bool = False
    model: str | None
    status: SuiteStatus
    cases: int
    passed: int
    flaky: int = 0
    """Cases that passed only some of their trials. They are not among `passed`."""
    broken: tuple[str, ...]
    left_out: int
    trials: int
    tokens: int
    cost: float
    expectation: Expectation


def model_of(runner: Mapping[str, object]) -> str | None:
    return None if runner.get("model") is None else str(runner["model"])


def history_of(worktree: Worktree, path: str) -> list[PastTest]:
    """Of the subject at `path`, newest first. A damaged file holds nothing."""
    try:
        return msgspec.json.decode(_file(worktree, path).read_bytes(), type=list[PastTest])
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return []


def last_results(history: Iterable[PastTest]) -> list[PastTest]:
    """The newest for each runner and model."""
    newest: dict[tuple[str, str | None], PastTest] = {}
    for it in history:
        newest.setdefault((it.runner, it.model), it)
    return list(newest.values())


def expectation_for(history: list[PastTest], runner: str, model: str | None) -> Expectation | None:
    """A model that is new to a runner is held to what the runner's last model did."""
    own = [it for it in history if it.runner == runner]
    return next((it.expectation for it in (*(it for it in own if it.model == model), *own)), None)


def remember(worktree: Worktree, result: PastTest) -> None:
    file = _file(worktree, result.path)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(file.parent / "lock"):
        history = [result, *(it for it in history_of(worktree, result.path) if it.id != result.id)]
        last, since = {it.id for it in last_results(history)}, datetime.now(UTC) - _ALWAYS_KEPT_FOR
        dropped = {it.id for it in history[_RESULTS_KEPT:] if it.at < since} - last
        write_atomically(file, msgspec.json.encode([it for it in history if it.id not in dropped]))
    for id in dropped:
        rmtree(folder_of(worktree, os.path.basename(id)), ignore_errors=True)


def _file(worktree: Worktree, path: str) -> Path:
    return worktree.state_dir / "tests" / f"{hashlib.sha256(path.encode()).hexdigest()[:20]}.json"
