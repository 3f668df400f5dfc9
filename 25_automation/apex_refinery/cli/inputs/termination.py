"""SIGTERM and SIGHUP as Ctrl-C, for commands that have agents to end or a widget to restore."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from apex_refinery.cli.render import output


@contextmanager
def termination_as_interrupt(note: str = "") -> Iterator[None]:
    """`note` is printed after an interruption."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _interrupt)
    try:
        yield
    except KeyboardInterrupt:
        if note:
            output.notify(note)
        raise
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """An event loop has a handler of its own, which cancels its work in order."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)
