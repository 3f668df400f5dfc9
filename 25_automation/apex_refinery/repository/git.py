"""A git working tree, and the plumbing calls that every command needs.

These run git directly: importing GitPython would cost more than a warm `check` spends on them.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from apex_refinery.common.command_lines import in_batches, startable
from apex_refinery.common.errors import ApexError
from apex_refinery.common.formats import readable_state
from apex_refinery.common.git_variables import environment_without_git_variables
from apex_refinery.common.text import decode_output

_Stream = IO[bytes] | int
OLDEST_VERSION = (2, 33)
STATUS = ("--no-optional-locks", "--literal-pathspecs", "status", "--porcelain", "-z", "--no-renames")
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class GitFailed(ApexError):
    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"`git {command}` failed:\n{output}", "Fix what git reports, then rerun.")
        self.output = output


def _start(
    folder: Path, arguments: tuple[str, ...], env: Mapping[str, str], stdin: _Stream, stdout: _Stream
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            startable(["git", *arguments]),
            cwd=folder,
            env={**environment_without_git_variables(), **env},
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )
    except FileNotFoundError:
        raise ApexError("git is not installed, or is not on PATH.", "Install git, then rerun.") from None


def _finish(process: subprocess.Popen[bytes], command: str, data: bytes | None = None) -> str:
    with process:
        out, err = (stream or b"" for stream in process.communicate(data))
    if process.returncode:
        raise GitFailed(command, decode_output(out + err).strip())
    return out.decode(errors="surrogateescape")


def run_git(
    folder: Path, *arguments: str, stdin: bytes | IO[bytes] = b"", env: Mapping[str, str] | None = None
) -> str:
    command = next(word for word in arguments if not word.startswith("-") and "=" not in word)
    source, data = (subprocess.PIPE, stdin) if isinstance(stdin, bytes) else (stdin, None)
    return _finish(_start(folder, arguments, env or {}, source, subprocess.PIPE), command, data)


def supported_version(folder: Path) -> str:
    version = run_git(folder, "version").strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        raise ApexError(f"This is {version}.", "Install git {}.{} or later.".format(*OLDEST_VERSION))
    return version


def nul_joined(paths: list[str]) -> bytes:
    return "".join(f"{path}\0" for path in paths).encode(errors="surrogateescape")


def nul_split(output: str) -> list[str]:
    return output.split("\0")[:-1]


def raw_diff_rows(output: str) -> list[tuple[list[str], str]]:
    """Each file of a `--raw -z` diff: its old and new mode, old and new blob and status, then its path."""
    fields = nul_split(output)
    return [(row.lstrip(":").split(), path) for row, path in zip(fields[::2], fields[1::2], strict=True)]


@dataclass(frozen=True)
class Worktree:
    root: Path
    git_dir: Path
    keeps_caches: bool = True

    @classmethod
    def containing(cls, folder: Path) -> "Worktree":
        try:
            found = run_git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir", env={"LC_ALL": "C"})
        except GitFailed as error:
            if "not a git repository" not in error.output and "work tree" not in error.output:
                raise
            raise ApexError(
                f"{folder} is not inside a git working tree.",
                "Change to your repository, or start one with `git init`. "
                "`apex plan` and `apex lint` work without one.",
            ) from None
        root, git_dir = found.rstrip("\n").split("\n")
        return cls(Path(root).resolve(), Path(git_dir))

    @cached_property
    def state_dir(self) -> Path:
        """Where locks, the journal and caches live: never tracked, and one per working tree."""
        return readable_state(self.git_dir / "apex")

    def git(
        self, *arguments: str, stdin: bytes | IO[bytes] = b"", env: Mapping[str, str] | None = None
    ) -> str:
        return run_git(self.root, *arguments, stdin=stdin, env=env)

    def ask(self, *arguments: str) -> str | None:
        """The output of a query, or None if git fails."""
        try:
            return self.git(*arguments).rstrip("\n")
        except GitFailed:
            return None

    def in_background(self, *arguments: str) -> Callable[[], str]:
        """Start git now, and return the function that waits for its output."""
        # Into a file, because git would stall on a full pipe that nobody is reading yet.
        try:
            output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `finish`
        except OSError:
            return lambda: self.git(*arguments)
        process = _start(self.root, arguments, {}, subprocess.DEVNULL, output)

        def finish() -> str:
            with output:
                _finish(process, arguments[0])
                output.seek(0)
                return output.read().decode(errors="surrogateescape")

        return finish

    def head(self) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", "HEAD")

    def branch(self) -> str | None:
        reference = self.ask("symbolic-ref", "--quiet", "HEAD")
        return reference.removeprefix("refs/heads/") if reference else None

    def author(self) -> str | None:
        """`Name <address>`, or None where git has no identity to commit with."""
        return self._author

    @cached_property
    def _author(self) -> str | None:
        identity = self.ask("var", "GIT_AUTHOR_IDENT")
        return identity.rsplit(" ", 2)[0] if identity else None

    def status(self, paths: Iterable[str], *, ignored: bool = False) -> list[str]:
        """Two letters, a space and the path, for each file at or below `paths` that differs from HEAD."""
        scope = ("--untracked-files=all", *["--ignored"] * ignored, "--")
        return nul_split("".join(self.git(*STATUS, *scope, *batch) for batch in in_batches(paths)))

    def ignored(self, paths: list[str]) -> list[str]:
        try:
            return nul_split(self.git("check-ignore", "-z", "--stdin", stdin=nul_joined(paths)))
        except GitFailed:
            return []

    def unfinished_operation(self) -> str | None:
        return next((name for marker, name in _UNFINISHED.items() if self._has_marker(marker)), None)

    def _has_marker(self, marker: str) -> bool:
        if marker in ("CHERRY_PICK_HEAD", "REVERT_HEAD") and (self.git_dir / "reftable").is_dir():
            return self.ask("rev-parse", "--quiet", "--verify", marker) is not None
        return (self.git_dir / marker).exists()

    def require_ready_to_commit(self) -> None:
        if operation := self.unfinished_operation():
            raise ApexError(
                f"A git {operation} is in progress, so nothing can be committed.",
                f"Finish it with `git {operation} --continue` or `--abort`, or pass --no-commit.",
            )
        if not (self.author() and self.ask("var", "GIT_COMMITTER_IDENT")):
            raise ApexError(
                "git has no identity to commit with.",
                'Run `git config user.name "Your Name"` and `git config user.email you@example.com`, '
                "or pass --no-commit.",
            )
