"""Installing a variant for an agent, and telling which skills the agent used."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from apex_refinery.agents.runner.interface import AgentAction
from apex_refinery.common import frontmatter
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output
from apex_refinery.engine.runners.interface import PluginContext, Variant
from apex_refinery.engine.values import as_text


class InstalledSkill(Struct):
    name: str
    folder: str
    first_line: str

    def was_read_by(self, action: AgentAction) -> bool:
        """The result must hold the instructions. Naming the file is not enough, as `ls` does that too."""
        asked = as_text(action.call.input)
        if "skill.md" not in asked.lower() or self.first_line not in action.result:
            return False
        name_line = rf"(?m)^\W*\d*\W*name: *[\"']?{re.escape(self.name)}[\"']?\s*$"
        return f"/{self.folder}/" in asked or bool(re.search(name_line, action.result))


class InstalledSkills(Struct):
    """Paths are relative to the folder in which the agent looks for skills."""

    files: Mapping[str, bytes] = {}
    executable: frozenset[str] = frozenset()
    plugin: str | None = None
    skills: tuple[InstalledSkill, ...] = ()

    def used(self, loaded: Sequence[str], actions: Sequence[AgentAction]) -> tuple[str, ...]:
        read = [skill.name for action in actions for skill in self.skills if skill.was_read_by(action)]
        return tuple(dict.fromkeys([*map(self._own_name, loaded), *read]))

    def _own_name(self, reported: str) -> str:
        """An agent may call a skill by its folder, but Apex uses the name in its front matter."""
        plugin, colon, folder = reported.rpartition(":")
        return plugin + colon + next((it.name for it in self.skills if it.folder == folder), folder)


def is_skill(variant: Variant) -> bool:
    return (variant.instructions_file or "").lower() == "skill.md"


def installation(variant: Variant, context: PluginContext | None) -> InstalledSkills:
    context = context or PluginContext(folder_name(variant.skill or ""))
    top = folder_name(context.plugin) if context.plugin else ""
    own = posixpath.join(top, context.folder)
    files = {posixpath.join(top, name): data for name, data in context.files.items()}
    files |= {posixpath.join(own, name): data for name, data in variant.files.items()}
    executable = {posixpath.join(top, name) for name in context.executable}
    executable |= {posixpath.join(own, name) for name in variant.executable}
    # If the skill was all that the plugin held, the variant without the skill has no plugin.
    plugin = context.plugin if files else None
    return InstalledSkills(files, frozenset(executable), plugin, tuple(_skills_in(files)))


def folder_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name) or "skill"


def _skills_in(files: Mapping[str, bytes]) -> Iterator[InstalledSkill]:
    for path, data in files.items():
        if path.lower().endswith("/skill.md"):
            text, folder = decode_output(data), path.split("/")[-2]
            name = frontmatter.metadata(text).get("name")
            first_line = frontmatter.body(text).strip().partition("\n")[0].strip()[:200]
            yield InstalledSkill(name if isinstance(name, str) and name else folder, folder, first_line)
