"""Turning a hand-written proposal into a record. The new one supersedes it, and its file stays."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import file_hash
from apex_refinery.common.structs import Struct
from apex_refinery.repository.items import CatalogItem, stem_of
from apex_refinery.repository.subjects.names import exactly_named
from apex_refinery.repository.transaction import Rewrite
from apex_refinery.repository.workspace import Workspace

# For each key of the input, what people call it. With no failure, the proposed change stands in.
_CHANGE = ("patch_summary", "proposal", "proposed_change", "proposed_changes", "change", "changes")
_TEXTS = {
    "failure": (
        "failure",
        "problem",
        "mistake",
        "trigger",
        "reason",
        "rationale",
        "summary",
        "title",
        *_CHANGE,
    ),
    "root_cause": ("root_cause", "cause"),
    "patch_summary": _CHANGE,
    "regression_test": ("regression_test", "validation_test", "validation_tests"),
}
_LISTS = {"evidence": ("evidence",), "verify": ("verify", "verification", "verification_steps")}


class Conversion(Struct):
    item: CatalogItem
    adopts: dict[str, Rewrite]
    """The hand-written files that no change has adopted yet. They are committed as they are."""

    def filled(self, workspace: Workspace, given: Mapping[str, Any]) -> dict[str, Any]:
        """The input, with what it leaves out taken from the file."""
        fields = yaml_io.load(workspace.repository.text(self.item.path, is_record=True) or "")

        def first(keys: tuple[str, ...]) -> list[str]:
            value: object = next((fields[key] for key in keys if fields.get(key)), [])
            parts = value if isinstance(value, list) else [value]
            return [yaml_io.dump(it) if isinstance(it, dict | list) else str(it) for it in parts if it]

        taken: dict[str, Any] = {key: "\n".join(first(names)) for key, names in _TEXTS.items()}
        if given.get("no_regression_test"):
            del taken["regression_test"]
        taken |= {key: first(names) for key, names in _LISTS.items()}
        stated = {key: value for key, value in given.items() if value and key != "supersedes"}
        filled = {key: value for key, value in taken.items() if value} | stated
        if "failure" not in filled:
            raise ApexError(f"{self.item.path} names no failure and no change.", "Add --failure TEXT.")
        return filled

    @property
    def id(self) -> str:
        return stem_of(self.item.path)

    def require_about(self, workspace: Workspace, target: Target) -> None:
        about = exactly_named(workspace.inventory, self.item.document.skill or "")
        if about and about != target.subject:
            name = workspace.inventory.name(about)
            raise ApexError(f"{self.id} is about {name}, not {target.name}.", "Check the id and the target.")


def start_conversion(workspace: Workspace, supersedes: object) -> Conversion | None:
    """If that names a hand-written proposal. From here on, all that were written by hand count as adopted."""
    records, root = workspace.records, workspace.repository.root
    if not supersedes or supersedes in tuple(records.proposals):
        return None
    proposals = records.hand_written("proposal")
    named = [it for it in proposals if supersedes == stem_of(it.path)]
    named = named or [it for it in proposals if supersedes == it.id]
    if not named:
        return None
    # Any one of them would stop the command, and the old slash command writes a packet too.
    paths = {it.path for it in (*proposals, *records.hand_written("evidence_packet"))} - records.adopted
    records.adopted |= paths
    return Conversion(
        named[0], {it: Rewrite((root / it).read_bytes(), file_hash(root / it)) for it in sorted(paths)}
    )
