"""Simulated skills for `benchmarks/refine.py`: what a text does to a subject, and a scripted proposer.

A subject has hidden rules, and a case passes if it obeys those that the case needs. A line of the text makes
one rule likelier, does nothing, or spoils another rule. The proposer reads which rules were broken, and
does not know which of these its line will do.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass

CASES, UNSEEN_CASES = 30, 300
_LINE = re.compile(r"(?m)^(Mind|Muse on|Flout) rule (\d+)\b.*$")


@dataclass(frozen=True)
class World:
    rules: int = 6
    with_line: float = 0.99
    """How often a rule is obeyed where a good line states it."""
    without_line: float = 0.05
    good_lines: float = 0.6
    harmful_lines: float = 0.15
    stale_rules: int = 0
    """The skill starts with a line that spoils each of these, and no added line undoes that."""
    one_check: bool = False
    """A case only passes or fails, and does not have a check for each rule."""

    def original(self) -> str:
        stale = (f"Flout rule {rule}, as we once did.\n\n" for rule in range(self.stale_rules))
        return "".join(["Answer the request.\n\n", *stale, "Be brief.\n"])

    def cases(self, draw: random.Random, count: int) -> list[list[int]]:
        """The one or two rules that each case needs."""
        return [sorted(draw.sample(range(self.rules), draw.choice((1, 2)))) for _ in range(count)]

    def chances(self, text: str) -> list[float]:
        lines = {(verb, int(rule)) for verb, rule in _LINE.findall(text)}
        is_kept = [("Mind", it) in lines and ("Flout", it) not in lines for it in range(self.rules)]
        return [self.with_line if kept else self.without_line for kept in is_kept]

    def answer(self, text: str, needed: list[int], draw: random.Random) -> str:
        chances = self.chances(text)
        marks = [f"{'kept' if draw.random() < chances[it] else 'broke'}-{it}." for it in needed]
        return " ".join([*marks, "flawed" if "broke" in "".join(marks) else "sound"])

    def true_pass_rate(self, text: str) -> float:
        chances, unseen = self.chances(text), self.cases(random.Random(-1), UNSEEN_CASES)
        return sum(chances[it[0]] * (chances[it[1]] if it[1:] else 1) for it in unseen) / len(unseen)

    def propose(self, text: str, answers: str, draw: random.Random) -> tuple[str, str]:
        """A line to add and a line to delete, one of them empty, given some answers that failed."""
        broken = Counter(map(int, re.findall(r"broke-(\d+)", answers)))
        rule = draw.choices(list(broken), list(broken.values()))[0] if broken else draw.randrange(self.rules)
        luck, wording = draw.random(), f"in wording {draw.randrange(10**6)}."
        if luck < self.good_lines:
            spoiler = next((it[0] for it in _LINE.finditer(text) if it.groups() == ("Flout", str(rule))), "")
            return ("" if spoiler else f"Mind rule {rule}, {wording}"), spoiler
        if luck < self.good_lines + self.harmful_lines:
            return f"Flout rule {(rule + draw.randrange(1, self.rules)) % self.rules}, {wording}", ""
        return f"Muse on rule {rule}, {wording}", ""


@dataclass(frozen=True)
class StaleWorld(World):
    """Its stale rules are already stated well, so deleting the old line is the whole fix."""

    def original(self) -> str:
        stated = (f"\nMind rule {rule}, as we do now.\n" for rule in range(self.stale_rules))
        return super().original() + "".join(stated)


WORLDS = {
    "steady": World(),
    "noisy": World(with_line=0.9, without_line=0.3),
    "stale lines": StaleWorld(stale_rules=2),
    "one check a case": World(with_line=0.95, without_line=0.15, one_check=True),
    "nothing helps": World(with_line=0.5, without_line=0.5),
}
