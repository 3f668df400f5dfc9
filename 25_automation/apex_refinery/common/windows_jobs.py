"""Windows' counterpart of a process group. Unlike a walk down from the parent, it keeps hold of orphans."""

import ctypes
import subprocess
import sys
import weakref
from ctypes import wintypes

if sys.platform == "win32":
    # A process is started suspended, so that it can have no child before it is in its job.
    SUSPENDED = 0x4
    _TO_ASSIGN_AND_RESUME = 0x0001 | 0x0100 | 0x0800  # PROCESS_TERMINATE, _SET_QUOTA and _SUSPEND_RESUME
    _kernel, _native = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    class Job:
        def __init__(self, suspended: "subprocess.Popen[bytes]") -> None:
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
