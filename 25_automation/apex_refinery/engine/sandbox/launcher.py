"""Running one command of a trial: a fresh folder and home, a bare environment, and the sandbox."""

import asyncio
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from apex_refinery.common import child_process
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.sandbox import confinement, relay
from apex_refinery.engine.sandbox.policy import Mode, SideEffects, probe
from apex_refinery.engine.sandbox.proxy import Proxy
from apex_refinery.engine.sandbox.trial_folder import changes, write_files
from apex_refinery.engine.trial import NOT_REPORTED

_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT", "PATHEXT", "COMSPEC")
# Other trials' folders, and the sockets through which a command could leave its sandbox.
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/run")
_REMEDY = "Check that it is installed. If it lies in the home or the repository, list it under `readable`."


class Launch(Struct):
    argv: Sequence[str]
    timeout: float
    stdin: bytes = b""
    files: Mapping[str, bytes] = {}
    executable: Collection[str] = ()
    environment: Mapping[str, str] = {}
    readable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    # Where an agent's model is served: a socket file if the launcher `has_own_network`, and else a port.
    model: Path | int | None = None
    # The parts of the working folder that the sandbox keeps from being changed. "." is all of it.
    read_only: Sequence[str] = ()


class TrialFolder(Struct):
    """A trial's folder and home, which last for several commands."""

    home: Path
    run: Callable[[Launch], child_process.CommandResult]


Result = TypeVar("Result")
Script = Callable[[TrialFolder], Result]


class Finished(NamedTuple, Generic[Result]):
    outcome: Result
    written: dict[str, bytes]
    deleted: tuple[str, ...]


class Launcher:
    """One for a run. It starts nothing until its first command."""

    def __init__(
        self, policy: SideEffects, hidden: Sequence[Path], environment: Mapping[str, str], concurrency: int
    ) -> None:
        self._policy = policy
        self._inherited = {name: environment[name] for name in _INHERITED if name in environment}
        shared = [] if policy.mode == "live" else [*map(Path, _SHARED_FOLDERS), Path(tempfile.gettempdir())]
        home = Path(environment.get("HOME") or Path.home())
        self._hidden = [path.resolve() for path in (*hidden, home, *shared)]
        self._threads = ThreadPoolExecutor(concurrency)
        self._proxy = Proxy(policy)
        self._proxy_address: asyncio.Task[Path | int] | None = None
        self._proxy_folder: str | None = None

    @property
    def refused_destinations(self) -> set[str]:
        return self._proxy.refused

    @property
    def mode(self) -> Mode:
        return self._policy.mode

    @property
    def has_own_network(self) -> bool:
        return probe().sandbox == "bubblewrap" and self.mode != "live"

    async def run(self, launch: Launch) -> Finished[child_process.CommandResult]:
        """Cancelling ends the command. Raises InfrastructureError or Halt."""
        return await self.play(launch, lambda folder: folder.run(launch))

    async def play(self, launch: Launch, script: Script[Result]) -> Finished[Result]:
        """Writes the launch's files into a fresh folder, and calls `script` in a thread to run commands."""
        proxy = await self._started_proxy() if self._policy.mode == "isolated" else None
        switch = _KillSwitch()
        try:
            return await asyncio.wrap_future(
                self._threads.submit(self._in_fresh_folder, launch, script, proxy, switch)
            )
        except asyncio.CancelledError:
            switch.pull()
            raise

    async def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        await self._proxy.close()
        if self._proxy_folder:
            shutil.rmtree(self._proxy_folder, ignore_errors=True)

    async def _started_proxy(self) -> Path | int:
        if self._proxy_address is None:
            if probe().sandbox == "bubblewrap":
                self._proxy_folder = tempfile.mkdtemp(prefix="apex-proxy-")
            socket_file = Path(self._proxy_folder, "socket").resolve() if self._proxy_folder else None
            self._proxy_address = asyncio.create_task(self._proxy.start(socket_file))
        return await asyncio.shield(self._proxy_address)

    def _in_fresh_folder(
        self, launch: Launch, script: Script[Result], proxy: Path | int | None, switch: "_KillSwitch"
    ) -> Finished[Result]:
        try:
            with tempfile.TemporaryDirectory(prefix="apex-trial-", ignore_cleanup_errors=True) as name:
                root = Path(name).resolve()
                for folder in ("work", "home", "tmp"):
                    (root / folder).mkdir()
                write_files(root / "work", launch.files, launch.executable)
                result = script(TrialFolder(root / "home", partial(self._run_in, root, proxy, switch)))
                return Finished(result, *changes(root / "work", launch.files))
        except child_process.CannotStart as error:
            raise Halt(error.message, error.remedy) from None
        except OSError as error:
            raise InfrastructureError(f"the trial's folder failed: {error}", NOT_REPORTED) from None

    def _run_in(
        self, root: Path, proxy: Path | int | None, switch: "_KillSwitch", launch: Launch
    ) -> child_process.CommandResult:
        outcome = child_process.run(
            self._confined(launch, root, proxy),
            timeout=launch.timeout,
            cwd=root / "work",
            env=self._environment(launch, root, proxy),
            stdin=launch.stdin,
            on_start=switch.arm,
        )
        _require_complete_run(outcome, launch)
        return outcome

    def _environment(self, launch: Launch, root: Path, proxy: Path | int | None) -> dict[str, str]:
        places = dict.fromkeys(("HOME", "USERPROFILE"), str(root / "home"))
        places |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(root / "tmp"))
        proxies = relay.proxy_variables(proxy) if isinstance(proxy, int) else {}
        return {**self._inherited, "PYTHONUTF8": "1", **places, **launch.environment, **proxies}

    def _confined(self, launch: Launch, root: Path, proxy: Path | int | None) -> list[str]:
        argv = [sys.executable if word == "{python}" else word for word in launch.argv]
        if argv[0] in launch.files:
            argv[0] = str(root / "work" / argv[0])
        sandbox = probe()
        if sandbox.sandbox == "none":
            return argv
        programs = [Path(sys.executable)]
        if not argv[0].startswith((".", str(root))) and (found := self._which(argv[0])):
            programs.append(found)
        readable = [
            *launch.readable,
            *confinement.needed_by(programs),
            *([confinement.RELAY] if proxy or launch.model else []),
        ]
        hidden = [*self._hidden, *launch.hidden]
        # An earlier command may have put a link in a folder's place, which would expose its target.
        wanted = (root / "work" / name for name in launch.read_only)
        frozen = [path for path in wanted if os.path.exists(path) and os.path.realpath(path) == str(path)]
        limits = confinement.Confinement(self.mode, root, hidden, readable, proxy, launch.model, frozen)
        wrap = confinement.bubblewrap if sandbox.sandbox == "bubblewrap" else confinement.sandbox_exec
        return wrap(sandbox.program, argv, root / "work", limits)

    def _which(self, program: str) -> Path | None:
        found = shutil.which(program, path=self._inherited.get("PATH", os.defpath))
        return Path(os.path.abspath(found)) if found else None


def _require_complete_run(outcome: child_process.CommandResult, launch: Launch) -> None:
    if outcome.timed_out:
        raise InfrastructureError(f"the command did not end within {launch.timeout:g} seconds", NOT_REPORTED)
    if outcome.truncated:
        raise InfrastructureError("the command printed more than can be kept", NOT_REPORTED)
    if outcome.exit_code and outcome.stderr.startswith((b"bwrap: ", b"sandbox-exec: ")):
        reason = decode_output(outcome.stderr).strip()
        raise Halt(f"Cannot start `{launch.argv[0]}` in the sandbox: {reason}.", _REMEDY)


class _KillSwitch:
    """Ends a command whether it is pulled before or after the command starts."""

    def __init__(self) -> None:
        self._pulled = threading.Event()
        self._end: Callable[[], None] | None = None

    def arm(self, end: Callable[[], None]) -> None:
        self._end = end
        if self._pulled.is_set():
            end()

    def pull(self) -> None:
        self._pulled.set()
        if self._end:
            with suppress(OSError):
                self._end()
