"""A skill as a conversation used it, and which one a user's turn names."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from apex_refinery.common import frontmatter


@dataclass
class SkillInUse:
    name: str
    request: str
    """The prompt of the turn that loaded it."""
    folder: str = ""
    text: str = ""
    """Its instructions, if the transcript shows them."""
    call: str = ""
    """The call that loads it."""
    is_carried_over: bool = False
    """From an earlier turn."""

    @property
    def bare_name(self) -> str:
        return bare(self.name)


def bare(name: str) -> str:
    """Without its plugin."""
    return name.rpartition(":")[2]


def named_in(turn: str, skills: Iterable[SkillInUse]) -> SkillInUse | None:
    """A name that is one plain word, such as `commit`, counts only as a command or beside "skill"."""
    for skill in skills:
        if skill.bare_name and skill.bare_name in turn:
            name = re.escape(skill.bare_name)
            marked = rf"[/$](?:[\w-]+:)?{name}|{name}`? skill|skill `?{name}"
            if re.search(rf"(?<![\w/.-])(?:{name if '-' in name else marked}|{marked})(?![\w/-])", turn):
                return skill
    return None


def text_hash(instructions: str) -> str:
    """Agents drop the front matter and change the blank lines, so neither counts."""
    words = frontmatter.body(instructions.lstrip()).split()
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:16]
