"""Reading back an artifact's version by its hash."""

import hashlib
import re
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace


class Artifact(Struct):
    digest: str
    text: str


def artifact(folder: Path, typed: str, notify: Notify) -> Artifact:
    """By its hash, or the start of it. The text is kept only where the run was made."""
    start = re.fullmatch(r"(?:sha256:)?([0-9a-f]{8,64})", typed)
    with open_workspace(folder, notify) as workspace:
        kept = workspace.repository.worktree.state_dir.glob(f"runs/*/artifacts/{start[1]}*") if start else ()
        for path in kept:
            if hashlib.sha256(data := path.read_bytes()).hexdigest() == path.name:
                return Artifact(f"sha256:{path.name}", data.decode())
    raise ApexError(
        f"No run on this machine kept the artifact '{one_line(typed, 80)}'.",
        "`apex experiment report ID --case NAME` gives each version's hash.",
    )
