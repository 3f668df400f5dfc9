"""Hashing and writing single files."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError

TEMPORARY_NAME = ".apex.tmp"
_STREAMS = ("/dev/std", "/dev/fd/", "/proc/")
# Seconds between tries. Windows refuses to replace a file that a reader or a virus scanner has open.
_WAITS_FOR_READERS = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6) if os.name == "nt" else ()
_CHUNK = 4 * limits.MEGABYTE


def canonical(data: bytes) -> bytes:
    """The bytes that every checkout agrees on: LF line ends, unless the content is binary."""
    return data if b"\r" not in data or b"\0" in data else data.replace(b"\r\n", b"\n")


def content_hash(data: bytes) -> str:
    return hashlib.sha256(canonical(data)).hexdigest()


def file_hash(path: str | Path) -> str:
    """`content_hash` of a file of any size, in bounded memory."""
    with open(path, "rb") as file:
        chunk = file.read(_CHUNK)
        if len(chunk) < _CHUNK:
            return content_hash(chunk)
        as_binary, as_text, is_binary, held_back = hashlib.sha256(), hashlib.sha256(), False, b""
        while chunk:
            as_binary.update(chunk)
            is_binary = is_binary or b"\0" in chunk
            if not is_binary:
                text = held_back + chunk
                held_back = b"\r" if text.endswith(b"\r") else b""
                as_text.update(text.removesuffix(held_back).replace(b"\r\n", b"\n"))
            chunk = file.read(_CHUNK)
    as_text.update(held_back)
    return (as_binary if is_binary else as_text).hexdigest()


def write_atomically(
    path: Path, data: bytes, *, durable: bool = False, name: str = TEMPORARY_NAME, mode: int | None = None
) -> None:
    """A reader sees the old content or the new. Callers without the lock pass a `name` of their own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(name)
    try:
        temporary.unlink(missing_ok=True)
        with open(temporary, "xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            temporary.chmod(stat.S_IMODE(mode))
        move_over(temporary, path)
    except OSError as error:
        error.filename = str(path)
        temporary.unlink(missing_ok=True)
        raise


def replace_file(path: Path, data: bytes) -> None:
    """Write a user's file, whole or not at all. Links to it and its mode stay as they are."""
    real = Path(os.path.realpath(path))
    found = path.stat() if path.exists() else None
    is_stream = os.path.abspath(path).startswith(_STREAMS) or (found and not stat.S_ISREG(found.st_mode))
    if is_stream or not real.parent.is_dir():  # A missing folder is likely a typo, and fails here.
        path.write_bytes(data)
    elif found and (found.st_nlink > 1 or not all(os.access(it, os.W_OK) for it in (real, real.parent))):
        _overwrite(real, data)
    else:
        mode = found.st_mode if found else None
        write_atomically(real, data, durable=True, name=temporary_name(real), mode=mode)


def unique_temporary_name() -> str:
    """A temporary name for a writer without the lock. Threads count too: the MCP server has many."""
    return f".{os.getpid()}-{threading.get_ident()}.tmp"


def temporary_name(path: Path) -> str:
    """Unique to `path` and stable, so that the next run removes a file that a killed one left."""
    return f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}{TEMPORARY_NAME}"


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place, for a file that cannot be replaced. After a failure the old bytes are restored."""
    before = path.read_bytes()
    try:
        _write_over(path, data)
    except OSError as error:
        error.filename = str(path)
        with suppress(OSError):
            _write_over(path, before)
        raise


def _write_over(path: Path, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()


def move_over(source: Path, target: Path) -> None:
    for seconds in _WAITS_FOR_READERS:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    return os.replace(source, target)


def remove(root: Path, path: str) -> None:
    """Remove a file, and as git does, the folders that this leaves empty."""
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()


def require_writable(root: Path, folder: str) -> None:
    """Refuse, before anything is written, a folder that cannot take a new file."""
    wanted = root / folder
    nearest = next(path for path in (wanted, *wanted.parents) if os.path.lexists(path))
    shown = nearest.relative_to(root).as_posix()
    if nearest.resolve() != nearest:
        raise ApexError(
            f"{shown} is, or is behind, a symbolic link, and git cannot commit files there.",
            "Replace the link with a real folder, then rerun.",
        )
    if not nearest.is_dir():
        raise ApexError(f"{shown} is a file, and Apex needs a folder there.", "Move the file, then rerun.")
    # The superuser passes os.access anywhere, but a folder without write bits was locked on purpose.
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP)):
        raise ApexError(
            f"The folder {shown} is read-only.", f"Make it writable (`chmod u+w {shown}`), then rerun."
        )


@contextmanager
def file_lock(lock: Path) -> Iterator[None]:
    """filelock's time-out is an OSError, which would be reported as a fault of the disk."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(lock).acquire(timeout=limits.LOCK_WAIT_SECONDS)
    except Timeout:
        raise ApexError(
            f"Another apex command is still writing in {lock.parent}.", "Let it finish, then rerun."
        ) from None
    with held:
        yield
