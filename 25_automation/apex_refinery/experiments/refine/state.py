"""How far a refinement is. Its trials are in the scheduler's own logs, so this holds only decisions."""

import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.experiments.refine.directive import Directive

Outcome = Literal["converged", "kept", "rejected", "refused", "no_directive"]
PATIENCE = 3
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


@dataclass
class RefineState:
    id: str
    rounds: list[Round] = field(default_factory=list)
    play: int = 1
    """The play that opens the present round. The next one tries its directive."""
    first_play: int | None = None
    standing_play: int | None = None
    """The play that counts for the present text: its latest with a failure, or else its first."""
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
    def has_ended(self) -> bool:
        return bool(self.rounds) and not self.rounds[-1].goes_on


def fresh(stem: str) -> RefineState:
    return RefineState(f"REF-{stem}-{secrets.token_hex(4)}")


def load(folder: Path) -> RefineState | None:
    try:
        data = json.loads((folder / _FILE).read_bytes())
        rounds = [Round(*it).replace(directive=_directive(Round(*it).directive)) for it in data["rounds"]]
        return RefineState(**data | {"rounds": rounds, "pending": _directive(data["pending"])})
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError):
        raise ApexError(f"{folder / _FILE} is damaged.", "Start afresh with --restart.") from None


def save(folder: Path, state: RefineState) -> None:
    write_atomically(folder / _FILE, json.dumps(vars(state), default=Struct.as_tuple).encode(), durable=True)


def _directive(parts: Any) -> Directive | None:
    return Directive(*parts) if parts else None
