"""A map that uses the other cores when there is enough work to pay for them."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_WORKERS = 8
# A batch's number must fit in a byte.
_BATCHES = 256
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
    """`multiprocessing` takes as long to import and start as a hundred skills take to lint.

    Each process reads the number of its next batch from a shared pipe, so that none waits for a slower one.
    """
    size = -(-len(items) // _BATCHES)
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    batch_numbers = _pipe_holding(bytes(range(len(batches))))

    def drain() -> dict[int, list[Value]]:
        taken = iter(lambda: os.read(batch_numbers, 1), b"")
        return {number[0]: [work(item) for item in batches[number[0]]] for number in taken}

    children: list[tuple[int, IO[bytes]]] = []
    try:
        children.extend(_fork(drain) for _ in range(workers - 1))
        done = drain()
        for _, pipe in children:
            with suppress(EOFError, pickle.UnpicklingError):
                done.update(pickle.loads(pipe.read()))
    finally:
        os.close(batch_numbers)
        _stop_children(children)
    # A failed child's batches are redone here, so that its error surfaces as usual.
    return [value for number, batch in enumerate(batches) for value in done.get(number) or map(work, batch)]


def _pipe_holding(data: bytes) -> int:
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return reading


def _fork(work: Callable[[], object]) -> tuple[int, IO[bytes]]:
    if sys.platform == "win32":
        raise OSError("Windows cannot fork")
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, open(reading, "rb")
    try:
        os.close(reading)
        with open(writing, "wb") as pipe:
            pipe.write(pickle.dumps(work()))
    finally:
        os._exit(0)


def _stop_children(children: list[tuple[int, IO[bytes]]]) -> None:
    for pid, pipe in children:
        pipe.close()
        os.kill(pid, signal.SIGTERM)
        os.waitpid(pid, 0)
