"""SSH signatures on approvals, made and verified by `ssh-keygen -Y`."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from apex_refinery.common import child_process
from apex_refinery.common.command_lines import startable
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import decode_output, one_line
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import Approval

NAMESPACE = "apex-approval"
# The reasons can be redacted, and the id hashes the signature.
_UNSIGNED = ("schema_version", "id", "reason", "override_reason", "signature")
_SECONDS = 30
_INSTALL = "Install OpenSSH 8.2 or later."


def statement(approval: Approval) -> bytes:
    signed = {key: value for key, value in approval.as_document().items() if key not in _UNSIGNED}
    return json.dumps(signed, sort_keys=True, separators=(",", ":")).encode()


def configured_key(worktree: Worktree) -> str | None:
    """The SSH key that git signs with, if it signs with one."""
    is_ssh = worktree.ask("config", "gpg.format") == "ssh"
    key = worktree.ask("config", "--type=path", "user.signingKey") if is_ssh else None
    # git reads a relative path from the root of the working tree.
    return str(worktree.root / key) if key and not _is_literal(key) else key


def _is_literal(key: str) -> bool:
    return key.startswith(("key::", "ssh-")) and " " in key


def configured_program(worktree: Worktree) -> str | None:
    """What git signs with in place of `ssh-keygen`, such as a password manager's helper."""
    program = worktree.ask("config", "--type=path", "gpg.ssh.program")
    return str(worktree.root / program) if program and Path(program).name != program else program


def sign(approval: Approval, key: str, program: str | None = None) -> str:
    """`key` is a path, or a public key whose private half an SSH agent holds."""
    with tempfile.TemporaryDirectory(prefix="apex-") as scratch:
        if _is_literal(key):
            Path(scratch, "key.pub").write_text(key.removeprefix("key::"), encoding="utf-8")
            key = str(Path(scratch, "key.pub"))
        # In a file, as git passes it: a helper need not read standard input.
        signed, signature = Path(scratch, "statement"), Path(scratch, "statement.sig")
        signed.write_bytes(statement(approval))
        command = [program or "ssh-keygen", "-Y", "sign", "-n", NAMESPACE, "-f", key, str(signed)]
        try:
            # Not through the launcher: ssh-keygen needs the terminal, to ask for a passphrase or a touch.
            done = subprocess.run(startable(command), input=b"", capture_output=True, check=False)
        except OSError:
            if program:
                message = f"git's `gpg.ssh.program` names {program}, which cannot be started."
                raise ApexError(message, "Correct that setting, or remove it.") from None
            raise _not_installed() from None
        if done.returncode or not signature.is_file():
            _require_support(done.stderr)
            said = one_line(decode_output(done.stderr), 300) or f"{command[0]} wrote no signature."
            raise ApexError(f"The approval could not be signed: {said}", "Name your SSH key with --key PATH.")
        # On Windows it may end lines with CRLF, which it cannot read elsewhere.
        return signature.read_bytes().decode().replace("\r\n", "\n")


def is_intact(approval: Approval) -> bool:
    """Whether the signature fits the record, whoever made it."""
    return _verified(approval, "check-novalidate", "")


def is_allowed(approval: Approval, principal: str, allowed_signers: str) -> bool:
    return _verified(approval, "verify", allowed_signers, "-f", "signers", "-I", principal)


def _verified(approval: Approval, operation: str, signers: str, *options: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="apex-") as scratch:
        for name, text in (("signature", approval.signature or ""), ("signers", signers)):
            Path(scratch, name).write_bytes(text.encode(errors="replace"))
        command = ["ssh-keygen", "-Y", operation, "-n", NAMESPACE, "-s", "signature", *options]
        try:
            outcome = child_process.run(command, cwd=scratch, stdin=statement(approval), timeout=_SECONDS)
        except child_process.CannotStart:
            raise _not_installed() from None
    # Neither of these says anything about the signature, and a verdict is cached.
    if outcome.timed_out or outcome.exit_code < 0:
        raise ApexError("`ssh-keygen` was stopped before it had checked a signature.", "Run this again.")
    if not outcome.succeeded:
        _require_support(outcome.stderr)
    return outcome.succeeded


def _require_support(complaint: bytes) -> None:
    if re.search(rb"(?m)^usage: ssh-keygen", complaint):
        raise ApexError("This `ssh-keygen` is too old for signed approvals.", _INSTALL)


def _not_installed() -> ApexError:
    return ApexError("Signed approvals need `ssh-keygen`, which is not on PATH.", _INSTALL)
