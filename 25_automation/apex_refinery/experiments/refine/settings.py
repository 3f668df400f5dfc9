"""The `refine` key of an experiment file."""

from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import (
    Fields,
    Keys,
    MaybeBlank,
    Positive,
    ValidationError,
    json_value,
    parse,
)
from apex_refinery.engine.cases.fields import DEFAULT_PLAYER_TURNS, PlayerTurns
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.experiments.definition import Definition, named_runners
from apex_refinery.experiments.refine.cases import Criterion, read_criterion
from apex_refinery.repository.workspace import Workspace

Aim = Literal["instructions", "description"]
DEFAULT, CALLER = "checks", "caller"


class _RefineFields(Fields):
    aim: Aim | None = None
    proposer: Any = None
    criteria: list[Any] = []
    max_growth: Positive | None = None
    turns: PlayerTurns = DEFAULT_PLAYER_TURNS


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
    written = parse(definition.document.get("refine"), dict[str, Any], "refine")
    fields = parse(written | ({"aim": aim} if aim else {}), _RefineFields, "refine")
    root, chosen = workspace.repository.root, proposer or fields.proposer
    source = CaseFile(definition.folder / (Path(definition.path).name or "cases.yaml"), definition.text, root)
    return RefineSettings(
        aim=fields.aim,
        proposer=_proposer(workspace, chosen, ("--proposer",) if proposer else ("refine", "proposer")),
        proposer_folder=definition.folder if isinstance(chosen, dict) else root,
        criteria=tuple(
            read_criterion(it, source, "refine", "criteria", n) for n, it in enumerate(fields.criteria)
        ),
        max_growth=fields.max_growth,
        turns=fields.turns,
    )


def _proposer(workspace: Workspace, chosen: object, keys: Keys) -> str | dict[str, Any]:
    if not isinstance(chosen, dict):
        name: str = DEFAULT if chosen is None else parse(chosen, MaybeBlank, *keys)
        if name in (DEFAULT, CALLER):
            return name
        if name not in (named := named_runners(workspace)):
            remedy = f"Use one of: {', '.join([DEFAULT, CALLER, *named])}."
            raise ValidationError(keys, "it is no proposer", remedy)
        chosen = named[name]
    refuse_credentials(chosen, *keys)
    return dict(json_value(chosen, *keys))
