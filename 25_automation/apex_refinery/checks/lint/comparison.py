"""The rules that compare skills: names that clash, and descriptions that are too alike."""

import posixpath
import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.scanned_file import quoted
from apex_refinery.checks.lint.skill import SkillSummary
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.findings import Finding, Rule
from apex_refinery.common.similarity import alike_pairs, words

_AGENT_FOLDERS = [it for agent in AGENTS.values() for it in agent.project_skills]
_AGENT_FOLDERS += [".cursor/skills", ".gemini/skills", ".github/skills"]
_IN_AGENT_FOLDER = rf"(?:^|/)({'|'.join(map(re.escape, _AGENT_FOLDERS))})/"

# A skill in one of these is a sample or a test's input, and is never installed beside the others.
_IN_SAMPLE_FOLDER = r"/(?:examples?|samples?|fixtures|evals|tests?)/"


def compare_skills(skills: list[SkillSummary]) -> Iterator[Finding]:
    """Of two skills that clash, the later by path gets the finding."""
    skills = sorted(skills, key=lambda skill: skill.path.split("/"))
    by_name: dict[str, list[SkillSummary]] = {}
    for skill in skills:
        by_name.setdefault(skill.name, []).append(skill)
    for same_name in by_name.values():
        yield from _clashes(same_name) if len(same_name) > 1 else ()
    for later, earlier, how in _alike(skills):
        # Skills with the same name are already reported by the name rules.
        if later.name != earlier.name:
            message = f"The description {how} that of {earlier.path}."
            yield rules.SIMILAR_DESCRIPTION.at(later.path, message, later.description_line)


def _clashes(same_name: list[SkillSummary]) -> Iterator[Finding]:
    first_in_folder: dict[str, SkillSummary] = {}
    first_for_agent: dict[str, SkillSummary] = {}
    shared = posixpath.commonprefix([skill.path for skill in same_name]).rfind("/") + 1
    for skill in same_name:
        sibling = first_in_folder.setdefault(posixpath.normpath(f"{skill.path}/../.."), skill)
        # Copies in different agents' folders do not clash: each agent reads only its own.
        agent = re.search(_IN_AGENT_FOLDER, skill.path)
        is_sample = re.search(_IN_SAMPLE_FOLDER, "/" + posixpath.dirname(skill.path)[shared:])
        same_agent = skill if is_sample else first_for_agent.setdefault(agent[1] if agent else "", skill)
        if sibling is not skill:
            yield name_taken(rules.DUPLICATE_NAME, skill, sibling.path)
        elif same_agent is not skill:
            yield name_taken(rules.REPEATED_NAME, skill, same_agent.path)


def name_taken(rule: Rule, skill: SkillSummary, other: str) -> Finding:
    return rule.at(skill.path, f"The name {quoted(skill.name)} is taken by {other}.", skill.name_line)


def _alike(skills: list[SkillSummary]) -> Iterator[tuple[SkillSummary, SkillSummary, str]]:
    first_with: dict[str, SkillSummary] = {}
    for skill in skills:
        if skill.words and (first := first_with.setdefault(skill.words, skill)) is not skill:
            yield skill, first, "has the same words as"
    distinct = list(first_with.values())
    for later, earlier, share in alike_pairs([frozenset(skill.words.split()) for skill in distinct]):
        one, other = distinct[later], distinct[earlier]
        if not (_names_own_topic(one, other) and _names_own_topic(other, one)):
            yield one, other, f"shares {int(share * 100)}% of its words with"


def _names_own_topic(skill: SkillSummary, other: SkillSummary) -> bool:
    """Whether a word of its name is in its description and not the other's, as `excel` beside `word`."""
    return bool(words(skill.name).intersection(skill.words.split()).difference(other.words.split()))
