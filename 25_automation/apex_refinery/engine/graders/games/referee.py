"""Ruling on a game. A game that drifts says where its secret belongs."""

from collections.abc import Callable, Sequence

from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.graders.games import anagram, hangman, questions
from apex_refinery.engine.graders.games.game import Drifted, Exchange, NotPlayed, exchanges
from apex_refinery.engine.graders.reference import SECRET_OUTSIDE, Ruling

_GAMES: dict[str, Callable[[list[Exchange]], None]] = {
    "hangman": hangman.follow,
    "anagram": anagram.follow,
    "twenty-questions": questions.follow,
}
# A stored detail is cut at 300 characters, and the advice must survive that.
_MOST_FOR_THE_FAULT = 290 - len(SECRET_OUTSIDE)


def rule_on_game(game: str, conversation: Sequence[Message]) -> Ruling:
    try:
        _GAMES[game](exchanges(conversation))
    except Drifted as fault:
        return Ruling(False, f"{str(fault)[:_MOST_FOR_THE_FAULT]}. {SECRET_OUTSIDE}")
    except NotPlayed as fault:
        return Ruling(False, str(fault))
    return Ruling(True)
