"""Running a command in a child process that meets a fault at its Nth write.

A write is any call that changes the disk: creating, writing, syncing, closing, renaming or removing a file,
making or removing a folder, or running a git command that writes. A faulted `write` stores half of its bytes.
A call that needs room fails with "no space", and any other with an I/O error.
"""

import builtins
import errno
import gc
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from typing import NamedTuple

from durability import processes

KILL, FULL, STAYS_FULL = FAULTS = ("kill", "full", "stays full")
STRIDE = int(os.environ.get("APEX_TEST_STRIDE", "0"))
"""Every Nth write is tried. With 0, a few are."""
_CRASHED = 99

_NEEDS_ROOM = {"create", "write", "mkdir", "link", "fsync", "git"}
_WRITING_GIT = {"commit", "update-index", "read-tree", "update-ref", "write-tree"}
# Whoever waits for a run opens these again and again.
_POLLED = re.compile(r"/runs/[^/]+/(lock|stop)$")
# git runs, and every write of its own fails.
_WITH_NO_ROOM = ("sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh")


class Outcome(NamedTuple):
    code: int
    writes: list[str]
    """Up to and with the one at fault."""
    said: str
    """Also by a run in the background."""
    modules: list[str]
    """Those that it had to import."""

    def __repr__(self):
        return f"exit {self.code}: {self.said[-600:]}"


def run(action, folder, nth=None, fault=KILL, *, in_background=False, waits=True):
    """`action` returns a `Result`. Only writes below `folder` count.

    They are the action's own, or with `in_background` those of the run that it detaches. Unless `waits` is
    false, every process that it started must then end.
    """
    with tempfile.TemporaryFile() as log:
        lifeline = processes.lifeline()
        child = os.fork()
        if child == 0:
            gc.disable()  # A collection would copy every page of the test process.
            _Disk(str(folder), log.fileno(), lifeline, nth, fault, in_background).install()
            _report(action, log.fileno())
        os.close(lifeline)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if waits:
            processes.require_all_ended()
        rows = list(map(json.loads, os.pread(log.fileno(), 2**24, 0).splitlines()))
    reports = [it for it in rows if isinstance(it, dict)]
    said, modules = "".join(it["said"] for it in reports), [name for it in reports for name in it["modules"]]
    return Outcome(code, [it for it in rows if isinstance(it, str)], said, modules)


def _report(action, log):
    """Ends the process."""
    code, said, loaded = _CRASHED, "", set(sys.modules)
    try:
        result = action()
        code, said = result.code, result.out + result.err
    except BaseException:
        said = f"It has a bug: {traceback.format_exc()}"
    finally:
        modules = [it for it in list(sys.modules) if it not in loaded]
        os.write(log, json.dumps({"said": said, "modules": modules}).encode() + b"\n")
        os._exit(code)


@contextmanager
def spared():
    """Within an action: steps that only lead up to the one that is tried."""
    disk = _Disk.installed
    was_spared, disk.is_spared = disk.is_spared, True
    try:
        yield
    finally:
        disk.is_spared = was_spared


class _Disk:
    installed = None

    def __init__(self, folder, log, lifeline, nth, fault, in_background):
        self._folder, self._log, self._nth, self._fault = folder + os.sep, log, nth, fault
        self._lifeline, self._in_background, self.is_spared = lifeline, in_background, in_background
        self._count, self._is_full, self._paths, self._polled = 0, False, {}, set()
        self._errno = errno.ENOSPC

    def install(self):
        _Disk.installed = self
        sys.addaudithook(self._audit)
        self._open, self._fsync, self._popen = io.open, os.fsync, subprocess.Popen.__init__
        io.open = builtins.open = self._opened
        os.fsync = self._synced
        shutil._USE_CP_SENDFILE = shutil._HAS_FCOPYFILE = False  # Or a copy's writes would go unseen.
        subprocess.Popen.__init__ = lambda process, *given, **named: self._started(process, given, named)

    def strikes(self, call, path):
        path = os.path.abspath(os.fsdecode(path)) if call != "git" else self._folder + path
        if not path.startswith(self._folder) or (call == "mkdir" and os.path.exists(path)):
            return False
        if self._is_full:
            return call in _NEEDS_ROOM
        # Whether a cache is written depends on the clock, which would shift the count.
        if "/apex/cache" in path or self._count == self._nth or self.is_spared:
            return False
        if call == "open" and _POLLED.search(path):
            if path in self._polled:
                return False
            self._polled.add(path)
        self._errno = errno.ENOSPC if call in _NEEDS_ROOM or self._fault == STAYS_FULL else errno.EIO
        self._count += 1
        os.write(self._log, json.dumps(f"{call} {path.removeprefix(self._folder)}").encode() + b"\n")
        self._is_full = self._count == self._nth and self._fault == STAYS_FULL
        return self._count == self._nth

    def fail(self):
        if self._fault == KILL:
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(self._errno, os.strerror(self._errno))

    def _audit(self, event, arguments):
        call = None
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int):
            call = "open" if os.path.exists(arguments[0]) else "create"
        elif event in ("os.rename", "os.link", "os.mkdir", "os.chmod") or (
            event in ("os.remove", "os.rmdir") and arguments[1] == -1 and os.path.lexists(arguments[0])
        ):
            call = event[3:]
        elif event == "shutil.rmtree" and os.path.lexists(arguments[0]):
            call = "rmtree"
        # `rmtree` reports to its caller's handler, which a failure raised from here would get round.
        if call and self.strikes(call, arguments[0]) and (call != "rmtree" or self._fault == KILL):
            self.fail()

    def _opened(self, file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, *rest, **named):
        if not set(mode) & set("wxa+"):
            return self._open(file, mode, buffering, encoding, errors, newline, *rest, **named)
        raw = _File(file, mode.replace("b", "").replace("t", ""), *rest, **named)
        raw.disk, raw.path = self, _path_of(file)
        self._paths[raw.fileno()] = raw.path
        if buffering == 0:
            return raw
        buffered = (io.BufferedRandom if "+" in mode else io.BufferedWriter)(raw)
        return buffered if "b" in mode else io.TextIOWrapper(buffered, encoding, errors, newline)

    def _synced(self, descriptor):
        if self.strikes("fsync", self._paths.get(descriptor, os.devnull)):
            self.fail()
        self._fsync(descriptor)

    def _started(self, process, arguments, named):
        command, *given = arguments
        words = [str(it) for it in command] if command[0] == "git" else []
        name = next(iter(_WRITING_GIT.intersection(words)), None)
        if "symbolic-ref" in words and words[-1] != "HEAD":
            name = "symbolic-ref"
        if name and self.strikes("git", name):
            if self._fault == KILL:
                self.fail()
            command = [*_WITH_NO_ROOM, *command]
        if "apex_refinery" in command:
            named["preexec_fn"] = lambda: self._go_on_in_background(command)
        named["pass_fds"] = (*named.get("pass_fds", ()), self._lifeline)
        self._popen(process, command, *given, **named)

    def _go_on_in_background(self, command):
        """In place of `exec`, which would leave the faults behind."""
        processes.close_all_but(self._log, self._lifeline)
        self.is_spared = not self._in_background
        arguments = command[command.index("apex_refinery") + 1 :]
        _report(lambda: processes.apex_on_own_streams(arguments), self._log)


class _File(io.FileIO):
    disk, _is_torn = None, False

    def write(self, data):
        if self._is_torn or self.disk.strikes("write", self.path):
            if not self._is_torn:
                super().write(bytes(data)[: len(data) // 2])
            self._is_torn = True
            self.disk.fail()
        return super().write(data)

    def close(self):
        """A network file system may report at this point that the bytes did not fit."""
        strikes = self.disk and not self.closed and self.disk.strikes("close", self.path)
        super().close()
        if strikes:
            self.disk.fail()


def _path_of(file):
    return os.path.realpath(f"/dev/fd/{file}") if isinstance(file, int) else file
