"""Running a function in the background."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Value = TypeVar("Value")


class BackgroundJob(Future[Value]):
    """Starts at once, in a daemon thread. An executor's thread would make Ctrl-C wait for the work."""

    def __init__(self, work: Callable[..., Value], *arguments: object) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        threading.Thread(target=self._work, args=(work, *arguments), daemon=True).start()

    def ends_within(self, seconds: float) -> bool:
        return bool(wait([self], seconds).done)

    def _work(self, work: Callable[..., Value], *arguments: object) -> None:
        try:
            self.set_result(work(*arguments))
        except BaseException as error:
            self.set_exception(error)
