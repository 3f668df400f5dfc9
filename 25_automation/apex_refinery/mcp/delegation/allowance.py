"""One allowance for all the runs that agents start in a working tree. Spend is read from their logs."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from filelock import FileLock, Timeout

from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.structs import Struct
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.run import run
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.batches import NextBatch
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, Charge, Spend, SpendInLog
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.scheduler.log_entries import LogEntry
from apex_refinery.engine.scheduler.shared_limits import tightest
from apex_refinery.engine.spec import parse_spec
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.run_folders import folder_of

_AGENT_MARK = "by-agent"
_SECONDS_FOR_ANOTHER_START = 10
SECONDS_BETWEEN_STOP_REQUESTS = 0.2
_ONE_AT_A_TIME = "Agents run one at a time. Wait for it, or stop it."


class Allowance(Struct):
    hours: float
    """A run counts in full until this long after it last did anything."""
    limits: Budget
    left: Budget


class OverAllowance(Refusal):
    def __init__(self, allowance: Allowance, shortage: str) -> None:
        self.fact = f"{shortage} in the agents' allowance for {allowance.hours:g} hours."
        super().__init__(
            f"{self.fact} Nothing was started.",
            "Use fewer rounds, cases or variants. A person can run it with `apex experiment run`, "
            f"or raise `agents.allowance` in {SETTINGS}.",
        )


class _Used(NamedTuple):
    """In the order of Budget's fields."""

    trials: int
    """Those begun, so that stopping a trial does not make it free."""
    tokens: int
    cost: float
    seconds: float


def allowance_of(repository: Repository, *, apart_from: Path | None = None) -> Allowance:
    stated = repository.settings.delegation.allowance
    limits = Budget(stated.max_trials, stated.max_tokens, stated.max_cost, stated.max_seconds)
    since = time.time() - stated.hours * 3600
    logs = (it / journal.LOG for it in _agent_runs(repository.worktree) if it != apart_from)
    used = [_used(log)[0] for log in logs if log.exists() and log.stat().st_mtime > since]
    left: list[Any] = [
        None if limit is None else max(0, round(limit - sum(it[bound] for it in used), 9))
        for bound, limit in enumerate(limits.as_tuple())
    ]
    return Allowance(stated.hours, limits, Budget(*left))


def grant(repository: Repository, folder: Path | None, trials: int, asked: Budget) -> Budget:
    """The budget for a new run, or for the one in `folder`. The engine counts that run's earlier spend."""
    for running in filter(journal.is_running, _agent_runs(repository.worktree)):
        raise Refusal(f"{running.name} is still going.", _ONE_AT_A_TIME)
    allowance = allowance_of(repository, apart_from=folder)
    used, finished = _used(folder / journal.LOG) if folder else (_Used(0, 0, 0, 0), 0)
    left = allowance.left.replace(max_trials=(allowance.left.max_trials or 0) - (used.trials - finished))
    if trials > (left.max_trials or 0):
        have = max(0, (left.max_trials or 0) - finished)
        raise OverAllowance(allowance, f"This needs {trials - finished:,} trials, and {have:,} are left")
    for name, spent, limit in zip(Budget.__struct_fields__, used, left.as_tuple(), strict=True):
        if limit is not None and spent >= limit and finished < trials:
            raise OverAllowance(allowance, f"Nothing is left of `{name}`")
    return tightest(left, asked)


@contextmanager
def start_lock(worktree: Worktree) -> Iterator[None]:
    """A lock, held from the grant until the run has begun, so that two runs cannot get the same budget."""
    worktree.state_dir.mkdir(exist_ok=True)
    try:
        held = FileLock(worktree.state_dir / "agents.lock").acquire(timeout=_SECONDS_FOR_ANOTHER_START)
    except Timeout:
        raise Refusal("Another agent's run is going.", _ONE_AT_A_TIME) from None
    with held:
        yield


def stated_budget(repository: Repository, own: object = None) -> Budget:
    """The tighter of a file's `own` budget and the default. A person's run would take the file's."""
    stated = (own, repository.settings.experiments.get("budget"))
    return tightest(*(parse_spec({"runner": {"kind": "any"}, "budget": it}).budget for it in stated))


def run_within(
    budget: Budget,
    experiment: Experiment,
    folder: Path,
    spent: Spend = NOTHING_SPENT,
    batches: NextBatch | None = None,
) -> Run:
    """Runs it in this process, and counts it against the allowance. The caller holds `start_lock`."""
    require_boundable(budget, experiment.projection)
    enrol(folder)
    return run(experiment.with_budget(budget), folder, spent_elsewhere=spent, next_batch=batches)


@contextmanager
def single_play(repository: Repository) -> Iterator[None]:
    """Counts one reply, whose tokens and cost nobody reports, as a trial."""
    with start_lock(repository.worktree):
        granted = grant(repository, None, 1, Budget())
        if granted.max_tokens is not None or granted.max_cost is not None:
            raise Refusal(
                "The agents' allowance bounds tokens or cost, and a widget's reply cannot be held to that.",
                "A person can run `apex widget play`.",
            )
        enrol(folder := folder_of(repository.worktree, f"play-{secrets.token_hex(4)}"))
        log, started = journal.Appender(folder / journal.LOG), time.monotonic()
        log.write({"hold": 1, "role": "subject", "charge": Charge().as_tuple()})
    with closing(log):
        try:
            yield
        finally:
            log.write({"seconds": round(time.monotonic() - started, 3)})


def enrol(folder: Path) -> None:
    """Count the run in `folder` against the allowance. The caller holds `start_lock`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _AGENT_MARK).touch()


def is_enrolled(folder: Path) -> bool:
    return (folder / _AGENT_MARK).exists()


def _agent_runs(worktree: Worktree) -> list[Path]:
    return [mark.parent for mark in worktree.state_dir.glob(f"runs/*/{_AGENT_MARK}")]


def _used(log: Path) -> tuple[_Used, int]:
    """Also returns how many trials need not begin again, because they finished or can be resumed."""
    tally, begun, resumable = SpendInLog(), 0, set()
    for entry in journal.entries(log):
        tally.note(msgspec.convert(entry, LogEntry))
        begun += "hold" in entry and entry["role"] == "subject"
        resumable |= {tuple(entry["begun"])} if "begun" in entry else set()
    spend = tally.total()
    kept = max(spend.trials, len(resumable))
    return _Used(max(begun, kept), spend.total.tokens, spend.total.cost, spend.seconds), kept
