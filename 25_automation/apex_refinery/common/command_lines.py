"""Splitting command lines, and making them work the same on Windows as elsewhere."""

import errno
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

_STARTABLE = (".com", ".exe", ".bat", ".cmd")
# Windows hands a batch file's arguments to cmd.exe, and no quoting hides all of these from it.
_READ_BY_CMD = re.compile(r'[%!^&|<>"\r\n]')
# Windows allows 32,767 in the whole line. The rest is room for the command and for escapes.
_BATCH_CHARACTERS = 24_000

Folder = str | os.PathLike[str] | None


def split_command(line: str, *, keep_backslashes: bool = False) -> list[str]:
    """The words of a command line, by a POSIX shell's quoting rules. Raises ValueError for an open quote."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", "" if keep_backslashes else "\\"
    return list(words)


def in_batches(arguments: Iterable[str]) -> Iterator[list[str]]:
    """Lists that each fit on one command line. There is at least one."""
    batch: list[str] = []
    length = 0
    for argument in arguments:
        needed = len(argument.encode("utf-16-le", "surrogatepass")) // 2 + len(' ""')
        if batch and length + needed > _BATCH_CHARACTERS:
            yield batch
            batch, length = [], 0
        batch.append(argument)
        length += needed
    yield batch


def startable(argv: Sequence[str], cwd: Folder = None, env: Mapping[str, str] | None = None) -> Sequence[str]:
    """`argv` as `subprocess` needs it here. Raises what starting it would."""
    return for_windows(argv, cwd, env or os.environ) if sys.platform == "win32" else argv


def for_windows(argv: Sequence[str], cwd: Folder, env: Mapping[str, str]) -> list[str]:
    """`argv` with its program's whole path.

    Windows by itself would look in our own folder first, which may be anybody's repository; would read a
    relative path from there and not from `cwd`; and would miss the `.cmd` files that npm installs.
    """
    program, *arguments = argv
    search = (folder.strip('"') for folder in env.get("PATH", "").split(os.pathsep))
    folders = [os.fspath(cwd or ".")] if os.path.dirname(program) else filter(os.path.isabs, search)
    endings = ("",) if program.lower().endswith(_STARTABLE) else _STARTABLE
    paths = (os.path.join(folder, program + ending) for folder in folders for ending in endings)
    found = next(filter(os.path.isfile, paths), None)
    if found is None:
        raise FileNotFoundError(errno.ENOENT, "No such .exe, .com, .bat or .cmd file", program)
    if found.lower().endswith((".bat", ".cmd")) and (special := _READ_BY_CMD.search(" ".join(arguments))):
        raise ValueError(
            f"it is a batch file, and cmd.exe would act on the {special[0]!r} in its arguments; "
            "name the program that it starts"
        )
    return [os.path.abspath(found), *arguments]
