"""What must hold after a fault."""

import importlib
import json
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from durability import faults, processes
from durability.world import World, steady
from support import Repo, Result


class Spending(NamedTuple):
    """For a job that plays one call at a time."""

    calls: Callable[[], int]
    """How many the service has had."""
    charged: Callable[[], int] | None = None
    """How many are gone from the agents' allowance."""


class Job(NamedTuple):
    repo: Repo
    action: Callable[[], Result]
    is_atomic: bool = True
    """All or nothing. Otherwise each file is whole, and running it again finishes the job."""
    result: Callable[[], object] = lambda: None
    """What the job has done in Apex's untracked state, as a user would ask for it."""
    makes_several_changes: bool = False
    """Each of them is all or nothing, so `check` passes in between."""
    may_repeat: tuple[str, ...] = ()
    """Files to which each run adds an entry."""
    records_each_try: bool = False
    """A try that fails leaves a record too, so only the `result` is the same in the end."""
    keeps_no_result: bool = False
    """Nothing shows whether it was done, so it is always run again."""
    holds: Callable[[], None] = lambda: None
    """Asserts what must be true once the next command has run."""
    spending: Spending | None = None
    needs_a_process: bool = False
    """It serves or detaches, so it never runs in the tests' own process. Its threads may shift its writes."""
    in_background: bool = False
    """The faults strike the run that it detaches."""
    stops_a_run: bool = False
    """If it fails, that run rightly goes on."""


def with_users_work(repo):
    repo.write("staged", "staged\n")
    repo.git("add", "staged")
    repo.append("staged", "unstaged\n")
    return "AM staged"


class Ordeal:
    """One job, to be tried again and again from the same start."""

    def __init__(self, job, folder):
        self._job, self._repo, self._judged = job, job.repo, set()
        self.world = World(folder, job.repo)
        self._before, self._before_findings = self._settled(), self._findings()
        self._restore()
        whole = self._run(waits=True)
        assert whole.code in (0, 1), whole.said
        _load(whole.modules)
        self._after, self._findings_after, self._result = self._settled(), self._findings(), job.result()
        self._code, self.writes, self._whole_calls = whole.code, whole.writes, self._calls()
        job.holds()
        assert self.writes, "it writes nothing"

    def at(self, write):
        """The number of the last write whose description holds this."""
        return max(nth for nth, it in enumerate(self.writes, 1) if write in it)

    def suffer(self, nth, fault):
        """Whether the next command found the job done."""
        job = self._job
        self._restore()
        outcome = self._run(nth, fault, waits=not job.stops_a_run)
        self.has_struck = len(outcome.writes) == nth
        try:
            assert self.has_struck or job.needs_a_process, "the fault never struck"
            is_killed = fault == faults.KILL and self.has_struck and not job.in_background
            assert outcome.code in ([-signal.SIGKILL] if is_killed else [0, 1, 2])
            assert "has a bug" not in outcome.said and "Traceback" not in outcome.said
            if nth % 4 == 0 and self.world.has_journal():
                self._interrupt_the_recovery(nth)
            claims_success = outcome.code == 0 and not job.in_background
            return self.judge(claims_success=claims_success, was_killed=fault == faults.KILL)
        except AssertionError as error:
            where = f"{fault} at write {nth} ({outcome.writes[-1]}), exit {outcome.code}"
            raise AssertionError(f"{where}: {error}\nIt said: {outcome.said[-600:]}") from None

    def judge(self, *, claims_success, was_killed=False):
        seen = self._settled()
        assert self.world.git_locks() == []
        assert seen.staged == self._before.staged
        is_done = seen == self._after
        if self._job.is_atomic:
            assert is_done or seen == self._before, _difference(seen, self._after, self._before)
            assert is_done or not claims_success, "it claimed success"
        elif self._job.makes_several_changes:
            assert self._findings() == []
        else:
            self._require_whole_files(seen, was_killed)
        self._require_its_own_promises()
        result = self._job.result()
        state = self._job.stops_a_run or repr((seen, self.world.own_state(), result))
        if self._job.stops_a_run or state not in self._judged:
            self._require_a_way_on(seen, result)
            self._judged.add(state)
        processes.require_all_ended()
        return is_done

    def _run(self, *fault, waits):
        job = self._job
        return faults.run(job.action, self.world.folder, *fault, in_background=job.in_background, waits=waits)

    def _restore(self):
        self.world.restore()
        self._earlier_calls = self._job.spending.calls() if self._job.spending else 0

    def _calls(self):
        return self._job.spending.calls() - self._earlier_calls if self._job.spending else 0

    def _require_its_own_promises(self):
        """A fault may waste the one call that was under way, and gives none back."""
        self._job.holds()
        calls, spending = self._calls(), self._job.spending
        assert calls <= self._whole_calls + 1, f"{calls} calls in place of {self._whole_calls}"
        if spending and spending.charged:
            assert calls <= (charged := spending.charged()) <= calls + 1, f"{calls} calls, {charged} charged"

    def _interrupt_the_recovery(self, nth):
        fault = faults.FAULTS[nth % len(faults.FAULTS)]
        outcome = faults.run(self._next_command, self.world.folder, 1 + nth * 7 % 23, fault)
        assert outcome.code in (0, 2, -signal.SIGKILL), outcome.said

    def _require_whole_files(self, seen, was_killed):
        known = {*self._before.files, *self._after.files}
        odd = [name for name, text in seen.files if (name, text) not in known]
        assert [it for it in odd if not (was_killed and it.endswith(".tmp"))] == [], "half written"
        names = ({name for name, _ in it.files} for it in (self._before, self._after, seen))
        assert (next(names) & next(names)) - next(names) == set(), "lost"
        for path in self._repo.root.glob(".git/apex/**/[!.]*.json"):
            # That one is the standard output of a run in the background.
            assert _is_json(path) or path.match("EXP-*/result.json"), f"{path} is half written"

    def _require_a_way_on(self, seen, result):
        if seen in (self._before, self._after):
            assert self._findings() in (self._before_findings, self._findings_after)
        if seen != self._after or result != self._result or self._job.keeps_no_result:
            again = self._run(waits=True) if self._job.needs_a_process else self._job.action()
            # A detached run with no trial left ends at once, and so gives its verdict's exit code.
            assert again.code in (0, 1 if self._job.in_background else self._code), f"run again: {again}"
            seen, wanted = self._without_repeats(self.world.look()), self._without_repeats(self._after)
            assert seen == wanted or self._job.records_each_try, f"run again: {_difference(seen, wanted)}"
            assert self._job.result() == self._result, f"run again: {self._job.result()} != {self._result}"
            self._require_its_own_promises()

    def _without_repeats(self, seen):
        repeats = self._job.may_repeat
        return seen._replace(
            files=[
                (name, set(text.split("\n")) if name.endswith(repeats) else text) for name, text in seen.files
            ]
        )

    def _next_command(self):
        return self._repo.apex("status", code=None)

    def _settled(self):
        result = self._next_command()
        assert result.code == 0 or not (self._repo.root / "apex.yaml").exists(), result
        assert not self.world.has_journal()
        return self.world.look()

    def _findings(self):
        if (self._repo.root / "apex.yaml").exists():
            return sorted(steady(f"{it['rule']} {it['path']}") for it in self._repo.findings())
        return None


def _load(modules):
    """So that each later child finds them loaded."""
    for name in modules:
        with suppress(ImportError):
            importlib.import_module(name)


def _is_json(path):
    try:
        json.loads(path.read_bytes())
    except ValueError:
        return False
    return True


def _difference(seen, *wanted):
    def parts(it):
        lines = (
            f"{name}: {line}"
            for name, text in it.files
            for line in (text.split("\n") if isinstance(text, str) else text)
        )
        return {*lines, *it.status, *(f"commit {n}: {it}" for n, it in enumerate(reversed(it.commits)))}

    nearest = min(map(parts, wanted), key=lambda it: len(it ^ parts(seen)))
    extra, missing = (
        [it[:160] for it in sorted(lines)[:4]] for lines in (parts(seen) - nearest, nearest - parts(seen))
    )
    return f"extra {extra}, missing {missing}"
