"""The one launcher for external commands: no shell, a time-out, and a cap on their output."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from apex_refinery.common import limits
from apex_refinery.common.command_lines import startable
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct

# How long to wait for a pipe that a process outside the tree still holds open.
_DRAIN_SECONDS = 1.0


class CannotStart(ApexError):
    """The program is missing, or may not be run."""


class CommandResult(Struct):
    exit_code: int
    stdout: bytes
    stderr: bytes
    seconds: float
    timed_out: bool
    truncated: bool

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    output_limit: int = limits.PROCESS_OUTPUT_BYTES,
    on_start: Callable[[Callable[[], None]], None] | None = None,
) -> CommandResult:
    """Run a command to its end, or for `timeout` seconds. `env`, if given, is its whole environment.

    A time-out or an interrupt ends every descendant. After a normal exit, whatever the command
    left running in its process group or job is ended too. `on_start` is given a function with which
    another thread can end the command early.
    """
    started = time.monotonic()
    child, end_tree = _start(argv, cwd, env)
    assert child.stdin and child.stdout and child.stderr
    stdout, stderr = _Tail(child.stdout, output_limit), _Tail(child.stderr, output_limit)
    try:
        with _killed_if_we_die(child):
            if on_start:
                on_start(end_tree)
            pumps = [_in_background(stdout.drain), _in_background(stderr.drain)]
            pumps.append(_in_background(_feed, child.stdin, stdin))
            # `wait(timeout)` polls, which would add up to 50 ms to every command.
            waiter = _in_background(child.wait)
            waiter.join(timeout)
            timed_out = waiter.is_alive()
    finally:
        end_tree()
    seconds = time.monotonic() - started
    for pump in pumps:
        pump.join(_DRAIN_SECONDS)
    truncated = max(stdout.seen, stderr.seen) > output_limit
    return CommandResult(child.wait(), stdout.value(), stderr.value(), seconds, timed_out, truncated)


def _start(
    argv: Sequence[str], cwd: str | os.PathLike[str] | None, env: Mapping[str, str] | None
) -> tuple[subprocess.Popen[bytes], Callable[[], None]]:
    if not argv:
        raise CannotStart("The command is empty.", "Name a program to run.")
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            startable(argv, cwd, env),
            0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=cwd,
            env=env,
            start_new_session=True,
            creationflags=_CREATION_FLAGS,
        )
        return child, _tree_killer(child)
    except (OSError, ValueError) as error:
        remedy = "Check that it is installed and on PATH, and that its working folder exists."
        raise CannotStart(f"Cannot start `{argv[0]}`: {error}.", remedy) from None


@contextmanager
def _killed_if_we_die(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """SIGKILL runs none of our code, but it closes the pipe that this watcher reads."""
    watcher = None
    with suppress(OSError):
        if os.name == "posix":
            watcher = subprocess.Popen(
                ["/bin/sh", "-c", f"read spared || kill -s KILL -- -{child.pid}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )
    try:
        yield
    finally:
        if watcher:
            watcher.communicate(b"\n")


def _in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _feed(pipe: IO[bytes], data: bytes) -> None:
    # A command may exit without reading its input.
    with suppress(OSError), pipe:
        rest = memoryview(data)
        while rest:
            rest = rest[pipe.write(rest) :]


class _Tail:
    """The last `limit` bytes of a pipe. Reading goes on past the limit, so the writer never blocks."""

    def __init__(self, pipe: IO[bytes], limit: int) -> None:
        self._pipe, self._limit = pipe, limit
        self._chunks: deque[bytes] = deque()
        self.seen = 0

    def drain(self) -> None:
        held = 0
        with self._pipe:
            while chunk := self._pipe.read(65536):
                self._chunks.append(chunk)
                self.seen += len(chunk)
                held += len(chunk)
                while self._chunks and held - len(self._chunks[0]) >= self._limit:
                    held -= len(self._chunks.popleft())

    def value(self) -> bytes:
        return b"".join(self._chunks.copy())[-self._limit :]


if sys.platform == "win32":
    import ctypes
    import weakref
    from ctypes import wintypes

    # A process is started suspended, so that it can have no child before it is in its job.
    _CREATION_FLAGS = 0x4
    _TO_ASSIGN_AND_RESUME = 0x0001 | 0x0100 | 0x0800  # PROCESS_TERMINATE, _SET_QUOTA and _SUSPEND_RESUME
    _kernel, _native = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    class _Job:
        """Windows' counterpart of a process group. Unlike a walk down from the parent, it holds orphans."""

        def __init__(self, suspended: subprocess.Popen[bytes]) -> None:
            """Takes the process in, and lets it run. If that fails, it is ended."""
            try:
                self._job = self._own(_kernel.CreateJobObjectW(None, None))
                process = self._own(_kernel.OpenProcess(_TO_ASSIGN_AND_RESUME, False, suspended.pid))
                if not _kernel.AssignProcessToJobObject(self._job, process):
                    raise ctypes.WinError(ctypes.get_last_error())
                if status := _native.NtResumeProcess(process):
                    raise ctypes.WinError(_native.RtlNtStatusToDosError(status))
            except BaseException:
                suspended.kill()
                raise

        def end(self) -> None:
            _kernel.TerminateJobObject(self._job, 1)

        def _own(self, value: int | None) -> wintypes.HANDLE:
            if not value:
                raise ctypes.WinError(ctypes.get_last_error())
            handle = wintypes.HANDLE(value)
            weakref.finalize(self, _kernel.CloseHandle, handle)
            return handle

    def _tree_killer(child: subprocess.Popen[bytes]) -> Callable[[], None]:
        return _Job(child).end

else:
    _CREATION_FLAGS = 0

    def _tree_killer(child: subprocess.Popen[bytes]) -> Callable[[], None]:
        return lambda: _end_tree(child)

    def _end_tree(child: subprocess.Popen[bytes]) -> None:
        # Agents start their tools in sessions of their own, which the group's signal would miss.
        descendants = _descendants(child.pid) if child.returncode is None else []
        for target in (-child.pid, *descendants):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, signal.SIGKILL)


def _descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = children.pop(root, [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def _parents() -> dict[int, int]:
    parents = {}
    with suppress(OSError):
        if sys.platform == "linux":
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
                    parents[int(pid)] = int(status.read().rpartition(b")")[2].split()[1])
        else:
            command = ["ps", "-A", "-o", "pid=", "-o", "ppid="]
            table = subprocess.run(command, capture_output=True, check=False)
            parents = {int(row.split()[0]): int(row.split()[1]) for row in table.stdout.splitlines()}
    return parents
