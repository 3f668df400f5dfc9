"""Locking a file that several commands rewrite."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError


@contextmanager
def in_turn(lock: Path) -> Iterator[None]:
    """filelock's time-out is an OSError, which would be reported as a fault of the disk."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(lock).acquire(timeout=limits.LOCK_WAIT_SECONDS)
    except Timeout:
        raise ApexError(
            f"Another apex command is still writing in {lock.parent}.", "Let it finish, then rerun."
        ) from None
    with held:
        yield
