"""Having git compress large views on another core, while the records are committed."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.views.view import View

_WORTH_A_PROCESS = limits.MEGABYTE


@contextmanager
def stored_meanwhile(worktree: Worktree, views: Iterable[View]) -> Iterator[None]:
    """Nothing depends on it: staging stores whatever it does not find, and reports what goes wrong."""
    large = {it.path: it.text for it in views if it.text and len(it.text) >= _WORTH_A_PROCESS}
    if not large:
        yield
        return

    def store() -> None:
        with suppress(ApexError, OSError):
            for path, text in large.items():
                worktree.git("hash-object", "-w", "--stdin", f"--path={path}", stdin=text.encode())

    thread = threading.Thread(target=store)
    thread.start()
    try:
        yield
    finally:
        thread.join()
