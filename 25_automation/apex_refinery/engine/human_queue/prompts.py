"""What a person is asked, and what they say."""

from typing import Any

from msgspec import UNSET, UnsetType

from apex_refinery.common.structs import Struct
from apex_refinery.engine.values import digest


class HumanPrompt(Struct):
    variant: str
    case: str
    round: int
    key: str
    """The checkpoint, by the name that it has in every variant."""
    visit: int
    text: str
    options: tuple[str, ...] = ()
    """With none, it is answered in words."""
    voters: int = 1
    blind: bool = False
    assignees: tuple[str, ...] = ()
    """Only these may answer. Such a prompt is never grouped."""
    sets: dict[str, Any] | UnsetType = UNSET
    """The types of the variables that its answer sets. Unset, it is no part of the id."""

    @property
    def id(self) -> str:
        """It covers the text, so an answer can never be taken for that of another prompt."""
        return digest(self)


class HumanAnswer(Struct):
    answer: str
    comment: str = ""


class BundleResponse(Struct):
    """One person's answers to a whole bundle, in its order."""

    by: str
    relayed_by: str | None
    answers: tuple[HumanAnswer, ...]
    idempotency_key: str | None
    at: float


class Bundle(Struct):
    """Every variant's prompt at one checkpoint of one case and round."""

    id: str
    asked_at: float
    prompts: tuple[HumanPrompt, ...]
    responses: tuple[BundleResponse, ...] = ()

    @property
    def voters(self) -> int:
        return max(prompt.voters for prompt in self.prompts)

    @property
    def is_answered(self) -> bool:
        return len(self.responses) >= self.voters

    @property
    def labels(self) -> list[str]:
        return [str(number) if it.blind else it.variant for number, it in enumerate(self.prompts, 1)]


class Vote(HumanAnswer):
    """An answer, with whoever or whatever gave it."""

    by: str | None = None
    relayed_by: str | None = None
    waited_seconds: float | None = None


class WaitingTrial(Struct):
    prompt: HumanPrompt
    ahead: frozenset[tuple[str, int]] = frozenset()
    """The checkpoints, each with its visit, that the trial may reach next."""
