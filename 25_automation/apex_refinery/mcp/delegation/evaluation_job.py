"""An evaluation that goes on between an agent's calls, because clients give up on a long one."""

import secrets
import threading
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line
from apex_refinery.engine.scheduler import journal
from apex_refinery.mcp.delegation.evaluation import Evaluation, evaluate, summed
from apex_refinery.mcp.delegation.trigger_cases import Part
from apex_refinery.repository import run_folders
from apex_refinery.repository.session import Notify, settled_worktree

_SECONDS_BETWEEN_REQUESTS = 0.2
_JOBS: dict[str, "EvaluationJob"] = {}


class EvaluationJob:
    def __init__(self, folder: Path, skill: str, runner: str | None) -> None:
        self._id, self._folder = f"EVAL-{secrets.token_hex(4)}", folder
        self._notes: list[str] = []
        self._latest: Evaluation | Exception | None = None
        self._has_news, self._is_stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._work, args=(skill, runner), daemon=True)
        _JOBS[self._id] = self
        self._thread.start()

    @staticmethod
    def called(id: str) -> "EvaluationJob":
        if id not in _JOBS:
            raise ApexError(
                f"This server has started no evaluation '{one_line(id, 40)}'.",
                "Start one with skill_eval_run.",
            )
        return _JOBS[id]

    def wait(self, seconds: float, notify: Notify) -> Evaluation:
        """As far as it has got. Raises whatever ended it."""
        self._thread.join(seconds)
        self._has_news.wait()
        while self._notes:
            notify(self._notes.pop(0))
        if isinstance(latest := self._latest, Exception):
            raise latest
        assert latest
        return latest

    def stop(self, notify: Notify) -> Evaluation:
        """Its routing cases end, or never begin. Tests spend nothing, and run on to their own time-out."""
        self._is_stopping = True
        while _is_routing(latest := self.wait(_SECONDS_BETWEEN_REQUESTS, notify)):
            worktree = settled_worktree(self._folder, lambda note: None, dry_run=True)
            journal.request_stop(run_folders.folder_of(worktree, self._id))
        return latest

    def _work(self, skill: str, runner: str | None) -> None:
        try:
            for so_far in evaluate(self._id, self._folder, skill, runner, self._notes.append):
                self._latest = so_far
                self._has_news.set()
                if self._is_stopping and _is_routing(so_far):
                    self._latest = summed(so_far.replace(routing=Part("warn", "Not run. It was stopped.")))
                    return
        except Exception as error:  # It is raised again in the call that waits.
            self._latest = error
        finally:
            self._has_news.set()


def _is_routing(so_far: Evaluation) -> bool:
    return so_far.routing.status == "running" and so_far.tests.status != "running"
