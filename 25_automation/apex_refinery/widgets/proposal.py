"""Filing whole new instructions for a widget as a proposal. Approval and promotion are the usual ones."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.changes.proposals.improve import FiledRecord, ImproveOptions, improve_skill
from apex_refinery.common.diff import lines_of, unified_hunks
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.text import decode
from apex_refinery.repository.session import Notify
from apex_refinery.widgets.patches import require_unchanged
from apex_refinery.widgets.queries import FoundWidget, WidgetAddress, finding
from apex_refinery.widgets.tracked import Tracked, require_storable
from apex_refinery.widgets.widget import fingerprint, short_hash

_SHORTEST_HASH = 8


def direct_patch(reason: str) -> dict[str, Any]:
    """A proposal's required fields, for a person who gave only a reason."""
    return {
        "failure": reason,
        "evidence": ["None was given: the instructions were patched directly."],
        "root_cause": "Not stated.",
        "patch_summary": "Replace the instructions.",
        "no_regression_test": "The instructions were patched directly.",
        "verify": ["Play a conversation with `apex widget play`."],
    }


def require_patchable(found: FoundWidget, instructions: str, expect: str | None) -> None:
    if not instructions.strip():
        raise ApexError("The new instructions are empty.", "Give the whole system prompt.")
    require_storable(found.environment, instructions)
    if expect is None:
        return
    digits, deployed = expect.strip().lower().removeprefix("sha256:"), fingerprint(found.widget.instructions)
    if len(digits) < _SHORTEST_HASH:
        raise ApexError("The expected hash is too short.", "Give the hash that `apex widget show` prints.")
    if not deployed.startswith(f"sha256:{digits}"):
        raise Refusal(
            f"The instructions of {found.binding.label} changed since they were read, or the hash is wrong: "
            f"they are {short_hash(deployed)}.",
            f"Read them again with `{found.binding.command('show')}`, and give the hash that it prints.",
        )


def propose(
    folder: Path,
    address: WidgetAddress,
    instructions: str,
    content: Mapping[str, Any],
    notify: Notify,
    *,
    expect: str | None = None,
    commit: bool | None = None,
) -> FiledRecord:
    """Files new instructions as a proposal. `content` holds the fields of `improve-skill`."""
    with finding(folder, address, notify) as found:
        require_patchable(found, instructions, expect)
        accepted, root = found.require_accepted(), found.workspace.repository.root
        require_unchanged(found.binding, found.widget, fingerprint(accepted.instructions))
    if fingerprint(instructions) == fingerprint(accepted.instructions):
        raise ApexError("The widget already has these instructions.", "There is nothing to propose.")
    patch = _patch_text(
        found.path, (root / found.path).read_bytes(), accepted.replace(instructions=instructions)
    )
    given = {**content, "target": found.path, "patch": patch}
    return improve_skill(root, given, ImproveOptions(commit=commit), notify).filed[0]


def _patch_text(path: str, present: bytes, wanted: Tracked) -> str:
    name, hunks = posixpath.basename(path), unified_hunks(lines_of(decode(present)), lines_of(wanted.text))
    lines = [f"--- a/{name}\n", f"+++ b/{name}\n", *hunks]
    return "".join(it if it.endswith("\n") else f"{it}\n\\ No newline at end of file\n" for it in lines)
