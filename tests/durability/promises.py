"""What must hold after a fault."""

import json
import signal
from collections.abc import Callable
from typing import NamedTuple

from durability import faults
from durability.world import World, steady
from support import Repo, Result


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


def with_users_work(repo):
    repo.write("staged", "staged\n")
    repo.git("add", "staged")
    repo.append("staged", "unstaged\n")
    return "AM staged"


class Ordeal:
    """One job, to be tried again and again from the same start."""

    def __init__(self, job, folder):
        self._job, self._repo, self._judged = job, job.repo, set()
        self.world = world = World(folder, job.repo)
        self._before, self._before_findings = self._settled(), self._findings()
        world.restore()
        whole = job.action()  # In this process, so that each child finds the modules loaded.
        assert whole.code in (0, 1), whole
        self._after, self._findings_after, self._result = self._settled(), self._findings(), job.result()
        world.restore()
        counted = faults.run(job.action, folder)
        assert counted.code == whole.code, counted.said
        self._code, self.writes = whole.code, counted.writes
        assert self.writes, "it writes nothing"

    def at(self, write):
        """The number of the last write whose description holds this."""
        return max(nth for nth, it in enumerate(self.writes, 1) if write in it)

    def suffer(self, nth, fault):
        """Whether the next command found the job done."""
        self.world.restore()
        outcome = faults.run(self._job.action, self.world.folder, nth, fault)
        try:
            assert len(outcome.writes) == nth, "the fault never struck"
            assert (outcome.code == -signal.SIGKILL) if fault == faults.KILL else outcome.code in (0, 1, 2)
            if nth % 4 == 0 and self.world.has_journal():
                self._interrupt_the_recovery(nth)
            return self.judge(claims_success=outcome.code == 0, was_killed=fault == faults.KILL)
        except AssertionError as error:
            where = f"{fault} at write {nth} ({outcome.writes[-1]}), exit {outcome.code}"
            raise AssertionError(f"{where}: {error}\nIt said: {outcome.said[-300:]}") from None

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
        state = repr((seen, self.world.own_state(), self._job.result()))
        if state not in self._judged:
            self._require_a_way_on(seen)
            self._judged.add(state)
        return is_done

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
            assert _is_json(path), f"{path} is half written"

    def _require_a_way_on(self, seen):
        if seen in (self._before, self._after):
            assert self._findings() in (self._before_findings, self._findings_after)
        if seen != self._after or self._job.result() != self._result:
            again = self._job.action()
            assert again.code in (0, self._code), f"run again: {again}"
            seen, wanted = self._without_repeats(self.world.look()), self._without_repeats(self._after)
            assert seen == wanted, f"run again: {_difference(seen, wanted)}"
            assert self._job.result() == self._result, f"run again: {self._job.result()} != {self._result}"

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
