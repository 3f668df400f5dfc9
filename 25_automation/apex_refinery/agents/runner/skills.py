"""Installing a variant for an agent, and telling which skills the agent used."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from apex_refinery.agents.runner.interface import AgentAction
from apex_refinery.common import frontmatter
from apex_refinery.common.structs import Struct
from apex_refinery.engine.runners.interface import PluginContext, Variant
from apex_refinery.engine.values import as_text


class Skill(Struct):
    name: str
    folder: str
    # The first line of its instructions.
    opening: str

    def was_read_by(self, action: AgentAction) -> bool:
        """Naming the file is not enough, as `ls` does that too: the instructions must have come back."""
        asked = as_text(action.call.input)
        if "skill.md" not in asked.lower() or self.opening not in action.result:
            return False
        heads_it = rf"(?m)^\W*\d*\W*name: *[\"']?{re.escape(self.name)}[\"']?\s*$"
        return f"/{self.folder}/" in asked or bool(re.search(heads_it, action.result))


class Installation(Struct):
    """Files are named from the folder in which the agent looks for skills."""

    files: Mapping[str, bytes] = {}
    executable: frozenset[str] = frozenset()
    plugin: str | None = None
    skills: tuple[Skill, ...] = ()

    def used(self, loaded: Sequence[str], actions: Sequence[AgentAction]) -> tuple[str, ...]:
        read = [skill.name for action in actions for skill in self.skills if skill.was_read_by(action)]
        return tuple(dict.fromkeys([*map(self._own_name, loaded), *read]))

    def _own_name(self, reported: str) -> str:
        """An agent may call a skill by its folder, where Apex goes by its front matter."""
        plugin, colon, folder = reported.rpartition(":")
        return plugin + colon + next((it.name for it in self.skills if it.folder == folder), folder)


def is_skill(variant: Variant) -> bool:
    return (variant.instructions_file or "").lower() == "skill.md"


def installation(variant: Variant, habitat: PluginContext | None) -> Installation:
    habitat = habitat or PluginContext(folder_name(variant.skill or ""))
    top = folder_name(habitat.plugin) if habitat.plugin else ""
    own = posixpath.join(top, habitat.folder)
    files = {posixpath.join(top, name): data for name, data in habitat.files.items()}
    files |= {posixpath.join(own, name): data for name, data in variant.files.items()}
    executable = {posixpath.join(top, name) for name in habitat.executable}
    executable |= {posixpath.join(own, name) for name in variant.executable}
    # A plugin that is one skill and nothing else goes with that skill.
    plugin = habitat.plugin if files else None
    return Installation(files, frozenset(executable), plugin, tuple(_skills_in(files)))


def folder_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name) or "skill"


def _skills_in(files: Mapping[str, bytes]) -> Iterator[Skill]:
    for path, data in files.items():
        if path.lower().endswith("/skill.md"):
            text, folder = data.decode("utf-8-sig", "replace"), path.split("/")[-2]
            name = frontmatter.metadata(text).get("name")
            opening = frontmatter.body(text).strip().partition("\n")[0].strip()[:200]
            yield Skill(name if isinstance(name, str) and name else folder, folder, opening)
