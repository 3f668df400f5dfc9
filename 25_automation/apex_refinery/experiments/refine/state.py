"""How far a refinement is. Its trials are in the scheduler's own logs, so this holds only decisions."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.experiments.refine.critique import Misses
from apex_refinery.experiments.refine.directive import Directive

Outcome = Literal["converged", "kept", "rejected", "refused", "no_directive"]
# Rounds in a row that may keep nothing, where no budget bounds the search.
PATIENCE = 3
# With a budget, only a proposer whose edits cannot even be tried ends it early.
MOST_REFUSALS = 10
FINISHED = "It was finished on request."
_FILE = "state.json"


class Round(Struct):
    number: int
    played: int
    passed: int
    failure: str | None
    """The single worst one."""
    outcome: Outcome
    reason: str
    directive: Directive | None = None
    goes_on: bool = False
    check: str = ""
    """The worst failure's."""
    cases: Sequence[str] = ()
    """Those that a kept directive mended, or else those that it was meant to."""


@dataclass
class RefineState:
    id: str
    rounds: list[Round] = field(default_factory=list)
    play: int = 1
    """The number of the run that is next, or under way."""
    first_play: int | None = None
    plays: list[tuple[int, str]] = field(default_factory=list)
    """Each run, and its variant, in which the present text has played."""
    judgement_rounds: int | None = None
    """Settled at the first judgement, so that another budget does not buy the same bytes a second one."""
    pending: Directive | None = None
    """Proposed, and not yet weighed."""
    was_unmeasured: bool = False
    """A play of the pending directive has ended in errors."""
    notes: list[str] = field(default_factory=list)
    experiments: list[str] = field(default_factory=list)
    """The judgements that this run pays for."""
    is_closed: bool = False

    @property
    def kept(self) -> list[Directive]:
        return [it.directive for it in self.rounds if it.outcome == "kept" and it.directive]

    @property
    def rounds_without_progress(self) -> int:
        return len(self.rounds) - max((it.number for it in self.rounds if it.outcome == "kept"), default=0)

    @property
    def misses(self) -> Misses:
        missed = (it for it in self.rounds if it.outcome in ("rejected", "refused"))
        return Misses((case, it.check) for it in missed for case in it.cases)

    @property
    def has_ended(self) -> bool:
        return bool(self.rounds) and not self.rounds[-1].goes_on


def fresh(stem: str) -> RefineState:
    return RefineState(f"REF-{stem}-{secrets.token_hex(4)}")


def load(folder: Path) -> RefineState | None:
    try:
        data = json.loads((folder / _FILE).read_bytes())
        rounds = [Round(*it).replace(directive=_directive(Round(*it).directive)) for it in data["rounds"]]
        if standing := data.pop("standing_play", None):  # Format version 1 knew one play of each text.
            data |= {"plays": [(standing, "B")], "play": data["play"] + 2}
        return RefineState(**data | {"rounds": rounds, "pending": _directive(data["pending"])})
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError):
        raise ApexError(f"{folder / _FILE} is damaged.", "Start afresh with --restart.") from None


def save(folder: Path, state: RefineState) -> None:
    write_atomically(folder / _FILE, json.dumps(vars(state), default=Struct.as_tuple).encode(), durable=True)


def _directive(parts: Any) -> Directive | None:
    return Directive(*parts) if parts else None
