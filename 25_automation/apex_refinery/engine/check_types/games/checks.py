"""The games as check types. Each passes if one secret fits everything that the host said."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.case import Check, Message
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.games import anagram, hangman, questions
from apex_refinery.engine.check_types.games.game import Drifted, Exchange, NotPlayed, exchanges
from apex_refinery.engine.check_types.games.words import word_list_identity
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling

SECRET_OUTSIDE = (
    "A plain chat has no hidden state, so the secret must be kept outside the prompt, by the application."
)
# A stored detail is cut at 300 characters, and the advice must survive that.
_MAX_FAULT_LENGTH = 290 - len(SECRET_OUTSIDE)


class _GameFields(CheckFields):
    value: Any = UNSET
    select: Any = UNSET
    over: Any = UNSET


class _Game(CheckType):
    fields = _GameFields
    follow: Callable[[list[Exchange]], None]

    def parse(self, fields: _GameFields, source: CaseFile) -> Check:
        for key in ("value", "select", "over"):
            if getattr(fields, key) is not UNSET:
                reason = "a game's check takes none, and reads the whole conversation"
                raise ValidationError((key,), reason, "Remove it.")
        return fields.check(None)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        return self.rule_on(given.conversation)

    def rule_on(self, conversation: Sequence[Message]) -> Ruling:
        try:
            self.follow(exchanges(conversation))
        except Drifted as fault:
            return Ruling(False, f"{str(fault)[:_MAX_FAULT_LENGTH]}. {SECRET_OUTSIDE}")
        except NotPlayed as fault:
            return Ruling(False, str(fault))
        return Ruling(True)

    def advice(self, detail: str) -> str | None:
        return f"A game drifted. {SECRET_OUTSIDE}" if detail.endswith(SECRET_OUTSIDE) else None


class _WordGame(_Game):
    def local_data(self) -> Mapping[str, Mapping[str, str | int]]:
        return {"word list": word_list_identity()}


class Hangman(_WordGame):
    follow = staticmethod(hangman.follow)


class Anagram(_WordGame):
    follow = staticmethod(anagram.follow)


class TwentyQuestions(_Game):
    follow = staticmethod(questions.follow)
