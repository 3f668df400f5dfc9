"""Running a command in a child process that meets a fault at its Nth write.

A write is any call that changes the disk: creating, writing, syncing, closing, renaming or removing a file,
making or removing a folder, or running a git command that writes. A faulted `write` stores half of its bytes.
"""

import builtins
import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from typing import NamedTuple

KILL, FULL, STAYS_FULL = FAULTS = ("kill", "full", "stays full")
STRIDE = int(os.environ.get("APEX_TEST_STRIDE", "0"))
"""Every Nth write is tried. With 0, a few are."""
_CRASHED = 99

_NEEDS_ROOM = {"create", "write", "mkdir", "link", "fsync", "git"}
_WRITING_GIT = {"commit", "update-index", "read-tree", "update-ref", "write-tree"}
# git runs, and every write of its own fails.
_WITH_NO_ROOM = ("sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh")


class Outcome(NamedTuple):
    code: int
    writes: list[str]
    """Up to and with the one at fault."""
    said: str


def run(action, folder, nth=None, fault=KILL):
    """`action` returns a `Result`. Only writes below `folder` count."""
    with tempfile.TemporaryFile() as log:
        child = os.fork()
        if child == 0:
            code, said = _CRASHED, ""
            try:
                _Disk(str(folder), log.fileno(), nth, fault).install()
                result = action()
                code, said = result.code, result.out + result.err
            except BaseException:
                said = traceback.format_exc()
            finally:
                os.write(log.fileno(), json.dumps({"said": said}).encode() + b"\n")
                os._exit(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        rows = [json.loads(line) for line in log]
    said = "".join(it["said"] for it in rows if isinstance(it, dict))
    return Outcome(code, [it for it in rows if isinstance(it, str)], said)


class _Disk:
    def __init__(self, folder, log, nth, fault):
        self._folder, self._log, self._nth, self._fault = folder + os.sep, log, nth, fault
        self._count, self._is_full, self._paths = 0, False, {}

    def install(self):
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
        if "/apex/cache" in path or self._count == self._nth:
            return False
        self._count += 1
        os.write(self._log, json.dumps(f"{call} {path.removeprefix(self._folder)}").encode() + b"\n")
        self._is_full = self._count == self._nth and self._fault == STAYS_FULL
        return self._count == self._nth

    def fail(self):
        if self._fault == KILL:
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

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
        self._popen(process, command, *given, **named)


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
