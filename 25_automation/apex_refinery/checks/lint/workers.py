"""A map that uses the other cores when there is enough work to pay for them."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import IO, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_WORKERS = 8
# A forked worker costs a few milliseconds. A spawned one imports everything again.
_ITEMS_PER_FORK, _ITEMS_PER_SPAWN = 50, 1000


def parallel_map(work: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Forking is unsafe beside other threads, and on macOS.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    workers = min(cores, _MOST_WORKERS, len(items) // (_ITEMS_PER_FORK if can_fork else _ITEMS_PER_SPAWN))
    if workers < 2:
        return [work(item) for item in items]
    return (forked_map if can_fork else spawned_map)(work, items, workers)


def spawned_map(work: Callable[[Item], Value], items: Sequence[Item], workers: int) -> list[Value]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        return list(pool.map(work, items, chunksize=-(-len(items) // workers)))


def forked_map(work: Callable[[Item], Value], items: Sequence[Item], workers: int) -> list[Value]:
    """`multiprocessing` takes as long to import and start as a hundred skills take to lint."""
    size = -(-len(items) // workers)
    first, *shares = (items[start : start + size] for start in range(0, len(items), size))
    children: list[tuple[int, IO[bytes]]] = []
    try:
        children.extend(_fork(work, share) for share in shares)
        values = [work(item) for item in first]
        for (_, pipe), share in zip(children, shares, strict=True):
            values += _collect(pipe) or [work(item) for item in share]
        return values
    finally:
        for pid, pipe in children:
            pipe.close()
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)


def _fork(work: Callable[[Item], Value], share: Sequence[Item]) -> tuple[int, IO[bytes]]:
    assert sys.platform != "win32"
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, open(reading, "rb")
    try:
        os.close(reading)
        with open(writing, "wb") as pipe:
            pipe.write(pickle.dumps([work(item) for item in share]))
    finally:
        os._exit(0)


def _collect(pipe: IO[bytes]) -> list[Value]:
    """Nothing, if the child failed. The parent then redoes its share, so an error surfaces as usual."""
    try:
        values: list[Value] = pickle.loads(pipe.read())
    except (EOFError, pickle.UnpicklingError):
        return []
    return values
