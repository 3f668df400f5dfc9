"""The command lines that put a program in a sandbox."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from apex_refinery.common.structs import Struct
from apex_refinery.engine.sandbox.policy import Mode

RELAY = Path(__file__).resolve().with_name("relay.py")


class Confinement(Struct):
    """All paths are absolute."""

    mode: Mode
    writable: Path
    hidden: Sequence[Path]
    readable: Sequence[Path]
    # The proxy: a socket file on Linux, and a loopback port elsewhere.
    proxy: Path | int | None = None
    # The gateway to an agent's model, in the same two forms.
    model: Path | int | None = None
    # Folders inside `writable` that may only be read.
    read_only: Sequence[Path] = ()

    def layers(self) -> list[tuple[Path, bool]]:
        """Each path and whether it is visible, outer folders first. A path listed as both is hidden."""
        hidden = [path for path in self.hidden if path.parent != path and os.path.exists(path)]
        wanted = dict.fromkeys(filter(os.path.exists, self.readable), True) | dict.fromkeys(hidden, False)
        layers: list[tuple[Path, bool]] = []
        for path in sorted(wanted, key=lambda path: path.parts):
            inherited = next((shown for outer, shown in reversed(layers) if path.is_relative_to(outer)), True)
            if wanted[path] != inherited:
                layers.append((path, wanted[path]))
        return layers


def bubblewrap(program: str, argv: Sequence[str], cwd: Path, limits: Confinement) -> list[str]:
    is_live = limits.mode == "live"
    flags = ["--bind" if is_live else "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for path, visible in limits.layers():
        if visible:
            flags += ["--ro-bind", str(path), str(path)]
        else:
            flags += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    flags += ["--bind", str(limits.writable), str(limits.writable), "--chdir", str(cwd)]
    flags += [word for path in map(str, limits.read_only) for word in ("--ro-bind", path, path)]
    flags += ["--unshare-all", *(["--share-net"] if is_live else [])]
    flags += ["--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    sockets = [str(it) if isinstance(it, Path) else "" for it in (limits.proxy, limits.model)]
    if any(sockets):
        flags += [word for path in filter(None, sockets) for word in ("--ro-bind", path, path)]
        argv = [sys.executable, "-I", "-S", str(RELAY), *sockets, *argv]
    return [program, *flags, "--", *argv]


def sandbox_exec(program: str, argv: Sequence[str], cwd: Path, limits: Confinement) -> list[str]:
    """In a profile the last matching rule wins."""
    rules = ["(version 1)", "(allow default)"]
    if limits.mode != "live":
        rules += ["(deny network*)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    for path, visible in limits.layers():
        rule = "allow file-read-data" if visible else "deny file-read-data file-write*"
        rules.append(f"({rule} (subpath {_quoted(path)}))")
    rules.append(f"(allow file-read-data file-write* (subpath {_quoted(limits.writable)}))")
    rules += [f"(deny file-write* (subpath {_quoted(path)}))" for path in limits.read_only]
    for port in filter(None, (limits.proxy, limits.model)):
        rules.append(f'(allow network-outbound (remote ip "localhost:{port}"))')
    return [program, "-p", "\n".join(rules), *argv]


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def needed_by(programs: Iterable[Path]) -> list[Path]:
    """What must stay readable for these programs to start, should they lie in a hidden folder."""
    paths = [path for program in programs for path in _installation(program)]
    # Both spellings, because a link on the way may be hidden too.
    return [*paths, *(path.resolve() for path in paths)]


def _installation(program: Path) -> Iterator[Path]:
    for _ in range(8):
        prefix = program.parent.parent
        if program.parent.name == "shims" or (prefix / "pyvenv.cfg").is_file():
            yield prefix
        elif program.parent.name == "bin" and (prefix / "lib").is_dir():
            # Not the whole prefix: ~/.local and its like also hold credentials.
            yield from (program.parent, prefix / "lib", prefix / "libexec")
        elif not program.is_symlink():
            yield program
        if not program.is_symlink():
            yield from _base_of_copied_python(prefix)
            return
        program = Path(os.path.normpath(program.parent / os.readlink(program)))


def _base_of_copied_python(prefix: Path) -> Iterator[Path]:
    if (prefix / "pyvenv.cfg").is_file():
        for line in (prefix / "pyvenv.cfg").read_text("utf-8", "replace").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home":
                yield from (Path(value.strip()), Path(value.strip()).parent / "lib")
