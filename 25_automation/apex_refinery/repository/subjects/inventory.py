"""Finding the subjects where they already live."""

import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from fnmatch import translate
from functools import cached_property

from apex_refinery.common import layout, limits
from apex_refinery.common.files import content_hash
from apex_refinery.common.text import one_line
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects.sources import LINK, FileSource, SubjectHeader, WorkingFiles
from apex_refinery.repository.subjects.subject import (
    GRAPH,
    Subject,
    SubjectKind,
    bindings_beside,
    counts_in_digest,
    digest_of,
    identity,
)


def glob_matcher(globs: list[str]) -> re.Pattern[str]:
    """Matches a path that a glob names, or that lies in a folder it names. `*` crosses folders."""
    spellings = {spelling for glob in globs for spelling in (glob, glob.replace("**/", ""))}
    cleaned = (glob.removeprefix("./").strip("/") for glob in spellings)
    return re.compile("|".join(f"{translate(glob)}|{translate(glob + '/*')}" for glob in cleaned) or "(?!)")


class Inventory:
    def __init__(self, repository: Repository, source: FileSource) -> None:
        self.repository, self.source = repository, source
        self.excludes = glob_matcher(repository.settings.skills.exclude)

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """Every governed subject, by path."""
        if not isinstance(self.source, WorkingFiles):
            return {subject.path: subject for subject in self._find()}
        repository = self.repository
        key = repr((repository.settings, repository.catalog, sorted(self._recorded_files)))
        rows = self.source.remembered("subjects", key, lambda: [tuple(it) for it in self._find()])
        return {subject.path: subject for subject in map(Subject._make, rows)}

    def _find(self) -> list[Subject]:
        found = [self._skill(folder) for folder in self._skill_entries]
        found += map(self._apex_skill, self._apex_entries)
        found += filter(None, map(self._process, self._graphs()))
        found += map(self.single_file, self._named_files())
        if self.repository.settings.skills.exclude:
            found = [subject for subject in found if not self.excludes.match(subject.entry)]
        return found

    def same_subject(self, other: Subject) -> Subject | None:
        """The subject at `other`'s path in this source, without reading all the rest."""
        if other.kind == "skill":
            folder = other.prefix.removesuffix("/")
            return self._skill(folder) if folder in self._skill_entries else None
        if other.kind == "process":
            return self._process(other.path)
        if self.source.fingerprint(other.entry) is None:
            return None
        return self._apex_skill(other.entry) if other.kind == "apex-skill" else self.single_file(other.entry)

    def header(self, subject: Subject) -> SubjectHeader:
        is_link = f"{subject.entry[len(subject.prefix) :]}/" in subject.hashes
        return self.source.header((is_link and self.follow(subject.entry)) or subject.entry)

    def name(self, subject: Subject) -> str:
        return one_line(self.header(subject).name, 200) or self.own_name(subject)

    def own_name(self, subject: Subject) -> str:
        """The name that its folder or file gives it."""
        if subject.kind != "skill":
            return posixpath.splitext(posixpath.basename(subject.path))[0]
        return self.repository.settings.name if subject.path == "." else posixpath.basename(subject.path)

    def instructions(self, subject: Subject) -> str:
        """The file that an agent reads as the subject's text."""
        others = (subject.prefix + name for name in subject.hashes if not name.endswith("/"))
        playbook = next((path for path in others if path != subject.entry), subject.entry)
        return playbook if subject.kind == "apex-skill" else subject.entry

    def owner(self, path: str) -> Subject | None:
        """The innermost subject that `path`, a file or a folder, belongs to."""
        for subject in self.subjects.values():
            if subject.kind != "skill" and path in (subject.prefix + name for name in subject.hashes):
                return subject
        folder = self._skill_folder_of(path + "/")
        if folder is None or (not folder and self.is_governance(path)):
            return None
        return self.subjects.get(identity(folder))

    def follow(self, path: str) -> str | None:
        """Where a symbolic link leads inside the repository. Reads no link that git does not list."""
        for _ in range(limits.SYMLINK_HOPS + 1):
            fingerprint = self.source.fingerprint(path)
            if fingerprint is None or not fingerprint.startswith(LINK):
                return path
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), fingerprint[len(LINK) :]))
            if path.startswith(("/", "../")) or path == "..":
                return None
        return None

    @property
    def unfollowed_links(self) -> list[str]:
        """Entry files that are links to nothing that git lists."""
        entries = (subject.entry for subject in self.subjects.values())
        links = (entry for entry in entries if str(self.source.fingerprint(entry)).startswith(LINK))
        return [entry for entry in links if not self.lists(self.follow(entry) or "")]

    def links_to(self, subject: Subject) -> list[str]:
        """The tracked symbolic links that lead to the subject, or to the folder that holds it."""
        folder = subject.prefix.removesuffix("/")
        places = {subject.entry, *((folder, posixpath.dirname(folder)) if subject.kind == "skill" else ())}
        return sorted(link for place in places for link in self._links_by_target.get(place, ()))

    @cached_property
    def _links_by_target(self) -> dict[str | None, list[str]]:
        links: dict[str | None, list[str]] = {}
        for link in self.source.links:
            if (target := self.follow(link)) != link:
                links.setdefault(target, []).append(identity(link))
        return links

    def links_to_outside_skills(self) -> list[str]:
        root = self.repository.root
        loose = (path for path in self._files_by_skill[None] if not self.is_governance(path))
        links = (
            path for path in loose if os.path.islink(root / path) and os.path.isfile(root / path / "SKILL.md")
        )
        return [path for path in links if not (root / path).resolve().is_relative_to(root)]

    def is_governance(self, path: str) -> bool:
        return path.startswith(self._governance)

    @cached_property
    def _governance(self) -> tuple[str, ...]:
        """The places that Apex lays or writes."""
        kinds = self.repository.catalog.values()
        places = [kind.folder for kind in kinds if not kind.optional] + [
            it.registry for it in kinds if it.registry
        ]
        laid = (*layout.required_files(), layout.MEMORY, layout.VENDOR, layout.ORIGINALS)
        places += map(self.repository.at, (*laid, layout.TRACEABILITY, layout.ADOPTED_VIEWS))
        return (*places, layout.SETTINGS, layout.WORKFLOW, layout.CLAUDE_COMMANDS)

    @cached_property
    def _skill_entries(self) -> dict[str, str]:
        """Each skill's SKILL.md, by folder."""
        named = [path for path in self.source.paths if path[-9:].lower() in ("/skill.md", "skill.md")]
        entries: dict[str, str] = {}
        # Copies of a skill that are kept beside the experiments are variants, not skills.
        # Nor are Codex's copies of Apex's commands, which it can only take as skills.
        copies = (f"{self.repository.catalog['experiment'].folder}/", f"{layout.CODEX_SKILLS}/")
        for path in sorted(named, reverse=True):  # So that `SKILL.md` wins over `skill.md`.
            is_copy = path.startswith(copies) and not self._is_linked_to(path)
            fingerprint = None if is_copy else self.source.fingerprint(path)
            if fingerprint is None or (fingerprint.startswith(LINK) and self._is_alias(path)):
                continue
            # A page of documentation can be called skill.md too.
            if path.endswith("SKILL.md") or self._has_skill_header(path):
                entries[path[:-9]] = path
        return dict(reversed(entries.items()))

    def _is_linked_to(self, path: str) -> bool:
        """A copy that a link leads to can be loaded by an agent, and is a skill like any other."""
        return any(it and f"{path}/".startswith(f"{it}/") for it in self._links_by_target)

    def _has_skill_header(self, path: str) -> bool:
        header = self.source.header(path)
        return bool(header.name and header.description)

    def _is_alias(self, link: str) -> bool:
        target = self.follow(link)
        return target is not None and posixpath.basename(target).lower() == "skill.md"

    def _skill_folder_of(self, path: str) -> str | None:
        while path:
            path = path.rpartition("/")[0]
            if path in self._skill_entries:
                return path
        return None

    @cached_property
    def _files_by_skill(self) -> dict[str | None, list[str]]:
        """Paths by the folder of their innermost skill, and under None those that are in no skill."""
        files: dict[str | None, list[str]] = {folder: [] for folder in (*self._skill_entries, None)}
        owners = dict(files)
        for path in self.source.paths:
            folder = path.rpartition("/")[0]
            owner = owners.get(folder)
            if owner is None:
                owner = owners[folder] = files[self._skill_folder_of(path)]
            owner.append(path)
        if "" in files:  # The whole repository is one skill, but its records are no part of it.
            files[""] = [path for path in files[""] if not self.is_governance(path)]
        return files

    @cached_property
    def _loose_files(self) -> list[str]:
        return sorted([*self._files_by_skill[None], *self._files_by_skill.get("", [])])

    def _loose_files_in(self, folder: str) -> list[str]:
        files = self._loose_files
        return files[bisect_left(files, f"{folder}/") : bisect_left(files, f"{folder}0")]

    def _skill(self, folder: str) -> Subject:
        prefix = f"{folder}/" if folder else ""
        return self._subject(
            "skill", folder, self._skill_entries[folder], prefix, self._files_by_skill[folder]
        )

    @cached_property
    def _apex_entries(self) -> list[str]:
        kind = self.repository.catalog["skill"]
        entries = filter(kind.matcher().match, self.source.paths)
        return sorted(
            path for path in entries if not self._skill_folder_of(path) and self.source.fingerprint(path)
        )

    def _apex_skill(self, entry: str) -> Subject:
        folder, stated = posixpath.dirname(entry), self.source.header(entry).playbook
        places = (
            [self.repository.at(stated), stated, f"{folder}/{posixpath.basename(stated)}"] if stated else []
        )
        places = [*map(posixpath.normpath, places), posixpath.splitext(entry)[0] + ".playbook.md"]
        playbook = next(
            (path for path in places if path in self._listed and self.source.fingerprint(path)), entry
        )
        common = posixpath.commonpath([folder, posixpath.dirname(playbook)])
        return self._subject("apex-skill", entry, entry, f"{common}/" if common else "", [entry, playbook])

    def _graphs(self) -> list[str]:
        """Copies that are kept beside the experiments are variants."""
        variants = f"{self.repository.catalog['experiment'].folder}/"
        graphs = (path for path in self._files_by_skill[None] if path.endswith(GRAPH))
        return sorted(path for path in graphs if not (path.startswith(variants) or self.excludes.match(path)))

    def _process(self, graph: str) -> Subject | None:
        """A BPMN file with no bindings beside it is only a drawing."""
        files = [bindings_beside(graph), graph]
        if not all(self.lists(path) and self.source.fingerprint(path) for path in files):
            return None
        return self._subject("process", graph, files[0], graph[: graph.rfind("/") + 1], files)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.source.paths)

    @cached_property
    def _recorded_files(self) -> set[str]:
        changes = self.repository.records.changes.values()
        return {it.path for change in changes for it in change.accepts if it.kind == "file"}

    def _named_files(self) -> Iterator[str]:
        """Single instruction files: those that the settings include, and those once recorded by name."""
        recorded = self._recorded_files
        if recorded or self.repository.settings.skills.include:
            includes = glob_matcher(self.repository.settings.skills.include)
            for path in self._loose_files:
                if (includes.match(path) or identity(path) in recorded) and self.source.fingerprint(path):
                    yield path

    def single_file(self, path: str) -> Subject:
        return self._subject("file", path, path, path[: path.rfind("/") + 1], [path])

    def lists(self, path: str) -> bool:
        return path in self._listed

    def _subject(self, kind: SubjectKind, path: str, entry: str, prefix: str, files: list[str]) -> Subject:
        hashes, start, fingerprint_of = {}, len(prefix), self.source.fingerprint
        for file in files:
            name = file[start:]
            if counts_in_digest(name) and (fingerprint := fingerprint_of(file)):
                hashes[name] = fingerprint
                if fingerprint.startswith(LINK):
                    hashes.update(self._link_hashes(name, file, fingerprint))
        return Subject(kind, identity(path), entry, prefix, hashes, digest_of(hashes))

    def _link_hashes(self, name: str, link: str, fingerprint: str) -> Iterator[tuple[str, str]]:
        """A link counts as its text, and as the shared files that it brings in from outside any skill."""
        yield name, content_hash(fingerprint.encode(errors="surrogateescape"))
        target = self.follow(link)
        if target is None or target == "." or link.startswith(f"{target}/"):
            return
        for file in [target] if self.lists(target) else self._loose_files_in(target):
            shared = counts_in_digest(file) and not self.is_governance(file)
            if shared and (found := self.source.fingerprint(file)):
                yield f"{name}/{file[len(target) + 1 :]}", found
