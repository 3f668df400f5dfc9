"""What a run's child processes may touch, and which sandbox can enforce it here."""

import platform
import re
import shutil
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from apex_refinery.common import child_process
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output, one_line
from apex_refinery.common.validation import Fields, Text, ValidationError, parse

Mode = Literal["blocked", "isolated", "live"]
SandboxName = Literal["bubblewrap", "sandbox-exec", "none"]
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = (
    "Run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, "
    "or give bwrap the AppArmor profile in docs/reference/runners.md."
)
_DESTINATION = re.compile(r"((?:\*\.)?[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::(\d{1,5}))?")


class SideEffects(Struct):
    mode: Mode = "blocked"
    # `host`, `host:port` or `*.domain`. Without a port, 80 and 443.
    allow: tuple[str, ...] = ()

    def permits(self, host: str, port: int) -> bool:
        for destination in filter(None, map(_DESTINATION.fullmatch, self.allow)):
            name, ports = destination[1].strip("[]"), [int(destination[2])] if destination[2] else [80, 443]
            if port in ports and (host.endswith(name[1:]) if name[0] == "*" else host == name):
                return True
        return False


class _WrittenSideEffects(Fields):
    mode: Mode = "blocked"
    allow: Text | list[Text] = []


def read_side_effects(value: object, *keys: str | int) -> SideEffects:
    """From a mapping, or from the mode alone."""
    written = parse(value if isinstance(value, dict) else {"mode": value}, _WrittenSideEffects, *keys)
    allow = [written.allow] if isinstance(written.allow, str) else written.allow
    if (written.mode == "isolated") != bool(allow):
        remedy = "Write {mode: isolated, allow: [api.example.com]}."
        raise ValidationError(keys, "`isolated` and `allow` go together", remedy)
    for index, name in enumerate(allow):
        if not _DESTINATION.fullmatch(name.lower()):
            place = (*keys, "allow", index) if allow is written.allow else (*keys, "allow")
            raise ValidationError(
                place, "this is not a destination", "Write `host`, `host:port` or `*.domain`."
            )
    return SideEffects(written.mode, tuple(name.lower() for name in allow))


class Probe(Struct):
    sandbox: SandboxName
    program: str = ""
    why_not: str = ""
    remedy: str = "On Linux, install bubblewrap."


@cache
def probe() -> Probe:
    """Tries the sandbox: containers and some distributions install one that may not be used."""
    if sys.platform == "linux":
        flags = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]
        return _tried("bubblewrap", "bwrap", flags)
    if sys.platform == "darwin":
        return _tried("sandbox-exec", "sandbox-exec", ["-p", "(version 1)(allow default)(deny network*)"])
    return Probe("none", why_not="Apex has no sandbox for this system")


def _tried(sandbox: SandboxName, name: str, flags: list[str]) -> Probe:
    program = shutil.which(name)
    if not program:
        return Probe("none", why_not=f"{sandbox} is not installed")
    try:
        outcome = child_process.run([program, *flags, sys.executable, "-ISc", ""], timeout=20)
    except child_process.CannotStart as error:
        return Probe("none", why_not=error.message)
    if outcome.succeeded:
        return Probe(sandbox, program)
    failed = Probe("none", why_not=f"{sandbox} fails: {one_line(decode_output(outcome.stderr), 200)}")
    if _apparmor_restricts():
        return failed.replace(why_not=f"{failed.why_not} (AppArmor blocks it)", remedy=_APPARMOR_REMEDY)
    return failed.replace(remedy="Let it create namespaces: a container needs that permission from its host.")


def _apparmor_restricts() -> bool:
    """Ubuntu does from 24.04 on."""
    try:
        return _APPARMOR_SWITCH.read_bytes().strip() == b"1"
    except OSError:
        return False


def _acceptance_file(environment: Mapping[str, str]) -> Path:
    state = environment.get("XDG_STATE_HOME") or environment.get("LOCALAPPDATA")
    folder = Path(state) if state else Path(environment.get("HOME") or Path.home(), ".local", "state")
    return folder / "apex" / "no-sandbox-accepted"


def accept_no_sandbox(environment: Mapping[str, str]) -> Path:
    """Record that a person accepts unconfined commands. It names the machine, because homes get shared."""
    path = _acceptance_file(environment)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        # On a line of its own, even after one that a full disk cut short.
        file.write(f"\n{platform.node()}\n")
    return path


def no_sandbox_accepted(environment: Mapping[str, str]) -> bool:
    try:
        return platform.node() in _acceptance_file(environment).read_text("utf-8").splitlines()
    except (OSError, ValueError):
        return False
