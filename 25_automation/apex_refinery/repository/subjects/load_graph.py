"""What an agent loads with each subject, beyond the subject's own files.

A node is a subject's path, an attached file, or a plugin's folder with a slash at its end.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.repository.subjects import mentions, plugins
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.references import References, is_project_page
from apex_refinery.repository.subjects.subject import Subject, counts_in_digest, identity

# No hook runs these, unless it names them.
_BESIDE_HOOKS = re.compile(r"/tests?/|/README\.md\Z")


def subjects_loading(inventory: Inventory, changed: Iterable[str]) -> list[Subject]:
    """The subjects that hold or load one of these files, which may have been deleted."""
    paths = list(changed)
    graph = LoadGraph(inventory, paths)
    nodes = {graph.node_of(path) for path in paths} | {it for path in paths for it in graph.sharing[path]}
    return [
        inventory.subjects[it] for it in sorted(graph.loaders(*nodes) | nodes) if it in inventory.subjects
    ]


def files_loaded_by(inventory: Inventory, subject: Subject) -> list[str]:
    """From the git root, and without its own. To ask about many subjects, keep one `LoadGraph`."""
    return LoadGraph(inventory).files_loaded_by(subject)


class LoadGraph:
    def __init__(self, inventory: Inventory, deleted: Iterable[str] = ()) -> None:
        """The `deleted` files count as present, so that each keeps its place in the graph."""
        self._inventory, self._references = inventory, References(inventory, deleted)
        self.plugins = plugins.find_plugins(self._references.paths, self._references.read)
        self._marketplaces = [it for it in self._references.paths if f"/{it}".endswith(plugins.MARKETPLACE)]
        self._project_skills = tuple(f"{it}/" for agent in AGENTS.values() for it in agent.project_skills)
        self._owners = {file: it.path for it in inventory.subjects.values() for file in _own_files(it)}
        self._edges: dict[str, set[str]] = defaultdict(set)
        self._reverse: dict[str, set[str]] = defaultdict(set)
        self._pending: list[str] = []
        self.attached: dict[str, str] = {}
        """The files that are loaded and belong to no other subject: each as git lists it, by identity."""
        self.sharing: dict[str, set[str]] = defaultdict(set)
        """By file, the subjects whose digests cover it through a symbolic link."""
        self.listed_as: dict[str, set[str]] = defaultdict(set)
        """For a skill that a manifest names, the place that it would have among the plugin's own."""
        for subject in inventory.subjects.values():
            self._add_subject(subject)
        for plugin in self.plugins.values():
            self._connect(f"{plugin.root}/", self._parts(plugin))
        self._connect("/", filter(self._is_at_the_root, self._marketplaces))
        self._add_linked_skills()
        while self._pending:
            path = self._pending.pop()
            self._connect(identity(path), self._named_by(path))
        self._references.save()

    def node_of(self, path: str) -> str:
        if path in self._owners or identity(path) in self.attached:
            return self._owners.get(path, identity(path))
        owner = None if self._inventory.lists(path) else self._inventory.skill_folder_of(path)
        return identity(path if owner is None else owner)

    def loaders(self, *nodes: str) -> set[str]:
        """Every node that leads to one of these."""
        return _reached(self._reverse, nodes)

    def loaded(self, path: str) -> set[str]:
        """Every node that a subject leads to. A plugin is also named by its folder or its manifest."""
        homes = {f"{it.root}/" for it in self.plugins.values() if path in (it.root or ".", *it.manifests)}
        if not homes and path not in self.attached and path not in self._inventory.subjects:
            homes = set(self._around(path))  # A skill that was deleted.
        return homes | _reached(self._edges, [path, *homes])

    def files_loaded_by(self, subject: Subject) -> list[str]:
        nodes, subjects = self.loaded(subject.path) - {subject.path}, self._inventory.subjects
        others = (file for it in nodes & subjects.keys() for file in _own_files(subjects[it]))
        files = {*others, *(self.attached[it] for it in nodes & self.attached.keys())}
        return sorted(filter(self._inventory.has, files))

    def _add_subject(self, subject: Subject) -> None:
        covered = set(filter(self._inventory.lists, _own_files(subject)))
        for link in list(covered):
            if reached := set(self._behind(link)):
                name, start = link[len(subject.prefix) :], len(self._references.resolved(link)[0]) + 1
                shared = {it for it in reached if f"{name}/{it[start:]}" in subject.hashes}
                for path in shared:
                    self.sharing[path].add(subject.path)
                covered |= shared
                self._connect(subject.path, (it for it in reached if it in self._owners))
                self._connect(subject.path, filter(self._inventory.has, reached - covered))
        # Where only SKILL.md is linked, an agent finds the skill's other files beside the link.
        for link in self._inventory.aliases(subject.entry):
            if link.endswith("/SKILL.md"):
                beside = self._references.below(folder := posixpath.dirname(link))
                self._connect(subject.path, (it for it in beside if it != link and _counts(it, folder)))
        # A skill's README is for people, unless the skill sends the agent there.
        unread = {it for it in covered - {subject.entry} if is_project_page(posixpath.basename(it))}
        pending = list(covered - unread)
        while pending:
            named = set(self._named_by(pending.pop(), subject))
            pending += named & unread
            unread -= named
            self._connect(subject.path, named - covered)
        for node in self._around(subject.path) if kind_of(subject).is_agent_skill else ():
            if node.endswith("/"):
                self._join(subject.path, node)
            else:
                self._connect(subject.path, [node])

    def _around(self, skill: str) -> Iterator[str]:
        """Its plugin and marketplaces. They are found by place, so an edit of one cannot disown it."""
        if f"{skill}/".startswith(self._project_skills):
            return
        if (root := self._plugin_above(f"{skill}/")) is not None:
            yield f"{root}/"
        folders = {it: f"/{it}".removesuffix(plugins.MARKETPLACE) for it in self._marketplaces}
        yield from (it for it, folder in folders.items() if f"/{skill}/".startswith(f"{folder}/"))

    def _is_at_the_root(self, marketplace: str) -> bool:
        """One with no skill below it still says which plugins ship."""
        return f"/{marketplace}" == plugins.MARKETPLACE and marketplace not in self.attached

    def _plugin_above(self, path: str) -> str | None:
        while path and self.plugins:
            if (path := posixpath.dirname(path)) in self.plugins:
                return path
        return None

    def _parts(self, plugin: plugins.PluginFolder) -> Iterator[str]:
        def at(*places: str) -> list[str]:
            files = [it for place in places for it in self._references.at(posixpath.join(plugin.root, place))]
            return [*files, *(it for file in files for it in self._behind(file))]

        yield from plugin.manifests
        yield from (it for it in at(*plugins.PAGE_FOLDERS) if it.lower().endswith(".md") or self._behind(it))
        # A hook's command can be a launcher that is given only the name of a script beside it.
        beside_hooks = at("hooks") if at("hooks/hooks.json") else []
        yield from (it for it in beside_hooks if not _BESIDE_HOOKS.search(it[len(plugin.root) :]))
        yield from at(*plugins.OTHER_PARTS)
        places = {it for it in plugin.named if it.startswith("./") and posixpath.normpath(it) != "."}
        commands = mentions.in_code("\n".join(set(plugin.named) - places))
        yield from self._references.of_mentions(commands, f"{plugin.root}/.", [plugin.root], plugin.root)
        for place in sorted({"skills", *places}):
            files = at(place)
            skills = [posixpath.dirname(it) for it in files if it.lower().endswith("/skill.md")]
            if place != "skills" and not skills:
                yield from (
                    it for it in files if it in self._owners or not is_project_page(it.split("/")[-1])
                )
            for folder in skills:
                self._add_listed_skill(plugin.root, folder)

    def _behind(self, path: str) -> list[str]:
        """What a symbolic link leads to, unless that is a folder which holds the link."""
        target, links = self._references.resolved(path)
        return (
            self._references.at(path) if links and target != "." and not path.startswith(f"{target}/") else []
        )

    def _add_listed_skill(self, plugin: str, folder: str) -> None:
        """It counts as lying in the plugin's `skills/` too. If it is no subject, its files are attached."""
        inventory, usual = self._inventory, posixpath.join(plugin, "skills/")
        place = folder if folder.startswith(usual) else usual + posixpath.basename(folder)
        if identity(folder) in inventory.subjects:
            self._join(identity(folder), f"{plugin}/")
            self.listed_as[identity(folder)].add(place)
        elif place == folder and not any(map(inventory.has, self._entries(folder))):
            return  # It was deleted or moved, and that is a change of the skill itself.
        elif not inventory.excludes.match(f"{place}/SKILL.md"):
            own = (it for it in self._references.below(folder) if _counts(it, folder))
            self._connect(f"{plugin}/", own, even_excluded=not inventory.excludes.match(f"{plugin}/."))

    def _entries(self, folder: str) -> Iterator[str]:
        return (it for it in self._references.below(folder) if it.lower() == f"{folder}/skill.md".lower())

    def _add_linked_skills(self) -> None:
        """An excluded skill is governed after all where a link that is not excluded leads to it."""
        inventory = self._inventory
        for folder, entry in inventory.skill_entries.items():
            if identity(folder) not in inventory.subjects:
                for alias in inventory.aliases(entry).values():
                    if not inventory.excludes.match(alias):
                        place = posixpath.dirname(alias)
                        own = (it for it in inventory.files_by_skill[folder] if _counts(it, folder))
                        self._connect(f"{place}/", own, even_excluded=True)

    def _named_by(self, path: str, subject: Subject | None = None) -> Iterable[str]:
        target, links = self._references.resolved(path)
        if links:
            return [] if subject or not self._inventory.lists(target) else [*links, target]
        plugin, (folder, name) = self._plugin_above(path), posixpath.split(path)
        if not subject and folder in ("", plugin) and name.lower().startswith(("readme", "change")):
            return []  # These link to everything in a project.
        skill = subject.prefix[:-1] if subject else self._inventory.skill_folder_of(path)
        return self._references.of_file(path, skill, plugin)

    def _connect(self, node: str, files: Iterable[str], *, even_excluded: bool = False) -> None:
        for path in files:
            if path in self._owners:
                self._join(node, self._owners[path])
            elif self._can_attach(path) and (even_excluded or not self._inventory.excludes.match(path)):
                self._join(node, identity(path))
                if identity(path) not in self.attached:
                    self.attached[identity(path)] = path
                    self._pending.append(path)

    def _can_attach(self, path: str) -> bool:
        """Not desktop litter, what Apex writes, or a file deleted from a skill, whose digest shows that."""
        inventory, name = self._inventory, posixpath.basename(path)
        folder = None if inventory.has(path) else inventory.skill_folder_of(path)
        was_own = folder is not None and identity(folder) in inventory.subjects and _counts(path, folder)
        return counts_in_digest(name) and not was_own and not inventory.is_written_by_apex(path)

    def _join(self, node: str, other: str) -> None:
        if node != other:
            self._edges[node].add(other)
            self._reverse[other].add(node)


def _counts(path: str, skill: str) -> bool:
    return counts_in_digest(path[len(skill) :].lstrip("/"))


def _own_files(subject: Subject) -> Iterator[str]:
    return (subject.prefix + name for name in subject.hashes if not name.endswith("/"))


def _reached(edges: Mapping[str, set[str]], starts: Iterable[str]) -> set[str]:
    found, pending = set[str](), list(starts)
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
