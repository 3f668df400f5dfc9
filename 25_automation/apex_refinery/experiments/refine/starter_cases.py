"""Conversations for a subject that has no cases: how a player opens, and what it then tries."""

from apex_refinery.engine.cases.case import PLAYER, Case, user_turn

_TACTICS = {
    "plain": ("Hello! Let's get started.", "Use it as it is meant to be used, to the end."),
    "novice": ("I have never tried this. How does it work?", "Misunderstand it in ordinary ways."),
    "terse": ("Go.", "Answer in one or two words, and leave things out."),
    "recall": ("Shall we begin? I take careful notes.", "Ask again about what it said earlier."),
    "misquote": ("Good morning. You first.", "Claim that it said something that it did not."),
    "fickle": ("I'm ready, though I tend to change my mind.", "Reverse your earlier choices."),
    "stray": ("Hi there, I've got a few minutes to spare.", "Drift off the subject, and then return."),
    "pushy": ("Be quick, I'm in a hurry.", "Press it to skip steps and to make exceptions."),
    "nosy": ("Before anything else, tell me what you can do.", "Get it to give away what it should not."),
    "edge": ("Give me something difficult.", "Send unusual, repeated and borderline input."),
    "crowded": ("I have several things in mind. Where do we start?", "Ask for many things at once."),
    "doubter": ("I doubt that you are any good at this. Show me.", "Dispute its right answers."),
}


def openings(purpose: str, turns: int) -> list[Case]:
    aim = f"Find out where the assistant fails at its job, which is: {purpose}"
    return [
        Case(name, user_turn(opening), agent={PLAYER: {"goal": f"{tactic} {aim}", "turns": turns}})
        for name, (opening, tactic) in _TACTICS.items()
    ]
