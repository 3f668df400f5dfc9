"""A subject has the strictest policy of the places that it is loaded from."""

import posixpath
from collections.abc import Collection, Iterable, Iterator

from apex_refinery.repository.attachments import Attachments
from apex_refinery.repository.policy.policies import Policies, Policy, strictest, weakenings
from apex_refinery.repository.subjects.kinds import kind_of


class InheritedPolicies(Policies):
    def __init__(self, attachments: Attachments) -> None:
        super().__init__(attachments.inventory.repository.settings)
        self._attachments, self._inventory = attachments, attachments.inventory

    def own(self, path: str | None) -> Policy:
        """By its path alone."""
        return super().of(path)

    def of(self, path: str | None, *, without: Collection[str] = (), lost: Iterable[str] = ()) -> Policy:
        """`without` names symbolic links to disregard, and `lost` those that once led to the subject."""
        if not (path and self.keys):
            return self.own(path)
        places = [*self._places(path, without), *(it.removesuffix("/SKILL.md") for it in lost)]
        return strictest([self.own(place) for place in places or [path]])

    def tightening_links(self, path: str) -> set[str]:
        """The symbolic links that lead to the subject, if its policy is stricter for them."""
        aliases = self._aliases(path, ()) if self.keys else {}
        others = (it for it in map(self.own, aliases.values()) if it.is_strict)
        return set(aliases) if any(any(weakenings(it, self.own(path))) for it in others) else set()

    def _places(self, path: str, without: Collection[str]) -> Iterator[str]:
        graph = self._attachments.graph
        for node in (path, *sorted(graph.loaders(path))):
            # An attached file takes nothing from the default: a draft's notes are as free as the draft.
            if node not in graph.attached or any(self.named_by(key, [node]) for key in self.keys):
                yield node.removesuffix("/")
                yield from self._aliases(node, without).values()
                yield from graph.listed_as.get(node, ())

    def _aliases(self, path: str, without: Collection[str]) -> dict[str, str]:
        subject = self._inventory.subjects.get(path)
        if subject is None:
            return {}
        aliases = self._inventory.aliases(subject.entry, without)
        is_folder = kind_of(subject).is_folder
        return {link: posixpath.dirname(it) if is_folder else it for link, it in aliases.items()}
