"""The `refine` key of an experiment file."""

from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.engine.case_formats.native import read_player_turns
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.experiments.definition import Definition, named_runners
from apex_refinery.experiments.refine.criteria import Criterion, read_criterion
from apex_refinery.repository.workspace import Workspace

Aim = Literal["instructions", "description"]
AIMS: tuple[Aim, ...] = ("instructions", "description")
DEFAULT, CALLER = "checks", "caller"


class RefineSettings(Struct):
    aim: Aim | None
    """None leaves it to the cases."""
    proposer: str | dict[str, Any]
    """DEFAULT, CALLER, or a runner's options."""
    proposer_folder: Path
    criteria: tuple[Criterion, ...]
    max_growth: int | None
    turns: int


def read_settings(
    workspace: Workspace, definition: Definition, aim: Aim | None, proposer: str | None
) -> RefineSettings:
    """`aim` and `proposer` come from flags, and win. Raises ValidationError."""
    fields = definition.fields.get("refine").only("aim", "proposer", "criteria", "max_growth", "turns")
    root, stated = workspace.repository.root, fields.get("proposer")
    chosen = Node(proposer, ("--proposer",)) if proposer else stated
    source = CaseFile(definition.folder / (Path(definition.path).name or "cases.yaml"), definition.text, root)
    return RefineSettings(
        aim=aim or (fields.get("aim").choice(AIMS) if fields.get("aim").present else None),
        proposer=_proposer(workspace, chosen),
        proposer_folder=definition.folder if isinstance(chosen.value, dict) else root,
        criteria=tuple(read_criterion(item, source) for item in fields.get("criteria").items()),
        max_growth=fields.get("max_growth").optional_integer(least=1),
        turns=read_player_turns(fields.get("turns")),
    )


def _proposer(workspace: Workspace, node: Node) -> str | dict[str, Any]:
    if isinstance(node.value, dict):
        refuse_credentials(node)
        return dict(node.plain())
    if (name := node.text(DEFAULT)) in (DEFAULT, CALLER):
        return name
    if name not in (named := named_runners(workspace)):
        node.fail("it is no proposer", f"Use one of: {', '.join([DEFAULT, CALLER, *named])}.")
    refuse_credentials(Node(named[name], node.keys))
    return named[name]
