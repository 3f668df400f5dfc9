"""The three ways to give a proposal its edit: `--append`, `--patch` and `--from-worktree`."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import canonical
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.repository.git import GitFailed, nul_split, run_git
from apex_refinery.repository.record_types import Edit
from apex_refinery.repository.subjects.edits import (
    ProposedFile,
    Reader,
    as_text,
    describe_edit,
    require_no_secret,
)
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.sources import LINK, CommittedFiles
from apex_refinery.repository.subjects.subject import Subject


def appended(inventory: Inventory, subject: Subject, addition: str) -> Edit:
    name = inventory.instructions(subject)[len(subject.prefix) :]
    read = reader(inventory, subject)
    text, encoding = as_text(canonical(read(name)))
    if text is None or encoding == "latin-1" or name.endswith((".yaml", ".yml")):
        raise ApexError(
            f"Text cannot be appended to {subject.prefix}{name}: it is not Markdown in a Unicode encoding.",
            "Edit the skill and use --from-worktree.",
        )
    gap = "" if not text or text.endswith(("\n\n", "\r\n\r\n")) else "\n" if text.endswith("\n") else "\n\n"
    tail = f"{gap}{addition}\n".replace("\n", "\r\n" if "\r\n" in text else "\n")
    return describe_edit("append", subject, read, {name: ProposedFile((text + tail).encode(encoding))})


def from_worktree(inventory: Inventory, edited: Subject) -> tuple[Subject, Edit]:
    """The subject as it is committed, and the user's uncommitted edits of it."""
    worktree = inventory.repository.worktree
    head = worktree.head()
    committed = Inventory(inventory.repository, CommittedFiles(worktree, head)) if head else None
    subject = committed.same_subject(edited) if committed else None
    if committed is None or subject is None or subject.prefix != edited.prefix:
        raise ApexError(
            f"{edited.path} is not committed, so there is nothing to compare it with.",
            "Commit the skill first, or use --append or --patch.",
        )
    if subject.digest == edited.digest:
        raise ApexError(
            f"{edited.path} has no uncommitted edits.", "Edit it first, or use --append or --patch."
        )
    read, proposed = reader(inventory, edited), {name: ProposedFile(None) for name in subject.hashes}
    for name, hash in edited.hashes.items():
        if hash == subject.hashes.get(name):
            del proposed[name]
        else:
            proposed[name] = ProposedFile(read(name), inventory.source.is_executable(edited.prefix + name))
    return subject, describe_edit("worktree", subject, reader(committed, subject), proposed)


def patched(inventory: Inventory, subject: Subject, patch: str) -> Edit:
    """Apply a unified diff to a scratch copy. Its paths may start at the git root or at the skill."""
    read = reader(inventory, subject)
    patch = patch.rstrip("\n") + "\n"
    # The scratch copy is on disk, so a secret must not get that far.
    for added in re.findall(r"(?m)(?:^\+(?!\+\+ ).*\n)+", patch):
        require_no_secret(subject.path, re.sub(r"(?m)^\+", "", added))
    data = patch.encode()
    with tempfile.TemporaryDirectory(prefix="apex-") as scratch:
        folder = Path(scratch).resolve()
        # git's own diffs put `a/` and `b/` before each path.
        has_prefixes = re.search(r'(?m)^(?:diff --git|\+\+\+|---) "?(?:[abciwo]|old|new)/', patch)
        strip = "-p1" if has_prefixes else "-p0"
        touched = _touched_paths(folder, data, strip)
        lead = _leading_folders(subject, touched)
        for name in {path.removeprefix(lead) for path in touched} & subject.hashes.keys():
            (folder / lead / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / lead / name).write_bytes(canonical(read(name)))
        copied = _files_in(folder / lead)
        _apply(folder, data, strip)
        proposed = {name: ProposedFile(None) for name in copied} | _files_in(folder / lead)
        for name in {path.removeprefix(lead) for path in _new_scripts(folder, data, strip)} & proposed.keys():
            proposed[name] = proposed[name]._replace(executable=True)
    return describe_edit("patch", subject, read, proposed)


def with_reason(inventory: Inventory, subject: Subject, edit: Edit, reason: str) -> Edit:
    """The reason stays with the edit, so that the same edit gives the same bytes under any proposal."""
    entry = inventory.follow(subject.entry)
    if edit.reason is not None or not entry or b"improvement_history" not in inventory.source.read(entry):
        return edit
    return edit.replace(reason=one_line(redact(reason), 120))


def reader(inventory: Inventory, subject: Subject) -> Reader:
    def read(name: str) -> bytes:
        path = subject.prefix + name
        if not inventory.lists(path) or (inventory.source.fingerprint(path) or "").startswith(LINK):
            raise ApexError(
                f"{path} is, or is reached through, a symbolic link. An edit cannot carry one.",
                "Propose the edit against the file that the link leads to.",
            )
        try:
            return inventory.source.read(path)
        except Unreadable as error:
            raise ApexError(f"{path} cannot go into an edit: {error}.", "Leave that file out.") from None

    return read


def _apply(folder: Path, patch: bytes, *options: str) -> str:
    """People and models miscount a hunk's lines, so git recounts them. Failing that, it trusts them."""
    environment = {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    arguments = ("-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", *options)
    recount_first = ("--recount",) if not re.search(rb"(?m)^-- $", patch) else ()
    with suppress(GitFailed):
        return run_git(folder, *arguments, *recount_first, stdin=patch, env=environment)
    try:
        return run_git(folder, *arguments, "--unidiff-zero", stdin=patch, env=environment)
    except GitFailed as error:
        raise ApexError(
            f"The patch does not apply to the skill:\n{error.output}",
            "Make it again with `git diff` against the skill as it stands.",
        ) from None


def _touched_paths(folder: Path, patch: bytes, strip: str) -> list[str]:
    """Both ends of each file's change."""
    listed = (_apply(folder, patch, strip, "--numstat", "-z", *way) for way in ((), ("--reverse",)))
    return [row.split("\t", 2)[-1] for output in listed for row in nul_split(output)]


def _new_scripts(folder: Path, patch: bytes, strip: str) -> list[str]:
    """Read from the patch, because the scratch copy has no modes on Windows."""
    summary = _apply(folder, patch, strip, "--summary") if b"\nnew file mode 100755" in patch else ""
    return re.findall(r"(?m)^ create mode 100755 (.+)$", summary)


def _leading_folders(subject: Subject, touched: list[str]) -> str:
    """What comes before a file's name in the patch: the skill's path, the end of it, or nothing."""
    folders = subject.prefix.split("/")[:-1]
    for start in range(len(folders)):
        lead = "/".join(folders[start:]) + "/"
        if all(path.startswith(lead) for path in touched):
            return lead
    for path in sorted(touched, key=lambda path: path.startswith(subject.prefix)):
        if path not in subject.hashes and folders and path.startswith((f"{folders[0]}/", "../", "/")):
            raise ApexError(
                f"The patch touches {path}, which is not part of {subject.path}.",
                "A proposal edits one skill. Split the patch.",
            )
    return ""


def _files_in(folder: Path) -> dict[str, ProposedFile]:
    files = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            raise ApexError(
                f"The patch makes {name} a symbolic link.", "An edit can carry only regular files."
            )
        if path.is_file():
            files[name] = ProposedFile(path.read_bytes())
    return files
