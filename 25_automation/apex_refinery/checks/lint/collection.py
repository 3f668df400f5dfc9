"""The rules that compare skills with each other. The later of two, by path, gets the finding."""

import posixpath
import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.pages import quoted
from apex_refinery.checks.lint.skill import Card
from apex_refinery.common.findings import Finding, Rule
from apex_refinery.common.similarity import alike_pairs


def compare(cards: list[Card]) -> Iterator[Finding]:
    cards = sorted(cards, key=lambda card: card.path.split("/"))
    yield from _same_names(cards)
    for later, earlier, how in _alike(cards):
        # Skills of one name are copies, which the rules on names have dealt with.
        if later.name != earlier.name:
            message = f"The description {how} that of {earlier.path}."
            yield rules.SIMILAR_DESCRIPTION.at(later.path, message, later.description_line)


def _same_names(cards: list[Card]) -> Iterator[Finding]:
    by_name: dict[str, list[Card]] = {}
    for card in cards:
        by_name.setdefault(card.name, []).append(card)
    for namesakes in by_name.values():
        if len(namesakes) > 1:
            yield from _clashes(namesakes)


def _clashes(namesakes: list[Card]) -> Iterator[Finding]:
    first_in_folder: dict[str, Card] = {}
    first_for_reader: dict[str, Card] = {}
    for card in namesakes:
        sibling = first_in_folder.setdefault(posixpath.normpath(f"{card.path}/../.."), card)
        # Teams keep one copy for each agent, and no agent reads another's folder.
        reader = re.search(r"(?:^|/)\.(claude|agents|codex|pi|cursor|gemini|github)/skills/", card.path)
        relative = first_for_reader.setdefault(reader[1] if reader else "", card)
        if sibling is not card or relative is not card:
            rule, other = (
                (rules.REPEATED_NAME, relative) if sibling is card else (rules.DUPLICATE_NAME, sibling)
            )
            yield name_taken(rule, card, other.path)


def name_taken(rule: Rule, card: Card, other: str) -> Finding:
    return rule.at(card.path, f"The name {quoted(card.name)} is taken by {other}.", card.name_line)


def _alike(cards: list[Card]) -> Iterator[tuple[Card, Card, str]]:
    first_with: dict[str, Card] = {}
    for card in cards:
        if card.words and (first := first_with.setdefault(card.words, card)) is not card:
            yield card, first, "has the same words as"
    distinct = list(first_with.values())
    for later, earlier, share in alike_pairs([frozenset(card.words.split()) for card in distinct]):
        yield distinct[later], distinct[earlier], f"shares {int(share * 100)}% of its words with"
