"""Artifacts: each version of what a task made, named by the hash of its text."""

import hashlib
from collections.abc import Sequence

from apex_refinery.common.structs import Struct


class ArtifactVersion(Struct):
    name: str
    number: int
    text: str

    @property
    def digest(self) -> str:
        """What `sha256sum` gives for the text as a file."""
        return "sha256:" + hashlib.sha256(self.text.encode()).hexdigest()


def next_version(earlier: Sequence[ArtifactVersion], name: str, output: str) -> ArtifactVersion:
    return ArtifactVersion(name, 1 + sum(it.name == name for it in earlier), output.strip() + "\n")


def as_files(versions: Sequence[ArtifactVersion]) -> dict[str, bytes]:
    """As a result selector looks them up: `NAME@2`, and `NAME` for the last."""
    return {name: it.text.encode() for it in versions for name in (f"{it.name}@{it.number}", it.name)}
