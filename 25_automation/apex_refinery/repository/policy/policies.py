"""The policy that `apex.yaml` sets for each subject."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.structs import Struct
from apex_refinery.repository.settings import Settings
from apex_refinery.repository.subjects.kinds import KINDS

_LEVELS = ("observe", "record", "approval", "tested", "evidence")
NOBODY = "(nobody)"
"""The approvers of a file whose loaders have no approver in common."""
_WILDCARD = re.compile(r"[*?\[]")


class Policy(Struct):
    level: str
    frozen: bool = False
    locked_sections: Sequence[str] = ()
    approved_by: str = "person"
    approvers: Sequence[str] = ()
    distinct_approver: bool = False
    allowed_signers: str | None = None
    tests: Sequence[str | list[str]] | None = None
    """None stands for the skill's own test files."""
    further_signers: Sequence[str] = ()
    """The `allowed_signers` of the other places that the subject is loaded from. Each must list the key."""

    @property
    def needs_approval(self) -> bool:
        return self.level == "approval" or self.needs_trials

    @property
    def needs_trials(self) -> bool:
        return self.level in ("tested", "evidence")

    @property
    def is_strict(self) -> bool:
        """Whether any change needs more than a record."""
        return self.needs_approval or self.frozen or bool(self.locked_sections)

    def describe(self) -> str:
        extras = {
            "frozen": self.frozen,
            f"locks {', '.join(self.locked_sections)}": self.locked_sections,
            "approval left to the git host": self.approved_by == "host",
            "listed approvers only": self.approvers,
            "approver and proposer differ": self.distinct_approver,
            "signed": self.allowed_signers,
        }
        return "; ".join([self.level, *(text for text, holds in extras.items() if holds)])


class Policies:
    def __init__(self, settings: Settings) -> None:
        self.default = Policy(**settings.policy.stated())
        self._entries = {key: entry.stated() for key, entry in settings.policies.items()}
        self._globs = {key: glob_matcher([key]) for key in settings.policies}
        self._extensions = tuple(kind.extension for kind in KINDS.values() if kind.extension)

    def of(self, path: str | None) -> Policy:
        stated: dict[str, Any] = {}
        for key, changes in self._entries.items():
            if path and self._matches(key, path):
                stated |= changes
        return self.default.replace(**stated)

    def within(self, glob: str) -> list[Policy]:
        """Every policy that might apply to a future subject under `glob`."""
        reached = (key for key in self._entries if _may_overlap(key, glob))
        return [self.of(glob), *(self.of(key).replace(**self._entries[key]) for key in reached)]

    def named_by(self, key: str, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self._matches(key, path)]

    def _matches(self, key: str, path: str) -> bool:
        """By path or folder name. The name in a skill's header is not used: an edit can change it."""
        own = posixpath.basename(path)
        stem = posixpath.splitext(own)[0] if own.endswith(self._extensions) else own
        return any(map(self._globs[key].match, [path] if "/" in key else [path, own, stem]))

    @property
    def keys(self) -> list[str]:
        return list(self._entries)

    @property
    def stated(self) -> list[Policy]:
        """The default, and each entry over it."""
        return [self.default, *(self.default.replace(**changes) for changes in self._entries.values())]


def strictest(policies: Sequence[Policy]) -> Policy:
    """A policy that demands all that each of these does. The tests are the first one's."""
    if all(it == policies[0] for it in policies):
        return policies[0]
    deciding = [it for it in policies if it.is_strict] or policies
    lists = [[address_of(each).casefold() for each in it.approvers] for it in policies if it.approvers]
    signers = list(dict.fromkeys(it.allowed_signers for it in policies if it.allowed_signers))
    common = [it for it in lists[0] if all(it in others for others in lists)] if lists else []
    return policies[0].replace(
        level=max((it.level for it in policies), key=_LEVELS.index),
        frozen=any(it.frozen for it in policies),
        locked_sections=list(dict.fromkeys(section for it in policies for section in it.locked_sections)),
        approved_by="host" if all(it.approved_by == "host" for it in deciding) else "person",
        approvers=common or ([NOBODY] if lists else []),
        distinct_approver=any(it.distinct_approver for it in policies),
        allowed_signers=next(iter(signers), None),
        further_signers=signers[1:],
    )


def address_of(identity: str | None) -> str:
    """Of `Name <address>`. People are told apart by address, as allowed-signers files do."""
    bracketed = re.search(r"<([^<>]*)>\s*\Z", identity or "")
    return bracketed[1] if bracketed else identity or ""


def _may_overlap(key: str, glob: str) -> bool:
    if "/" not in key and _WILDCARD.search(key):
        return True
    one, other = (_WILDCARD.split(it.removeprefix("./").strip("/"))[0] for it in (key, glob))
    return one.startswith(other) or other.startswith(one)


def weakenings(before: Policy, after: Policy) -> Iterator[str]:
    if _LEVELS.index(after.level) < _LEVELS.index(before.level):
        yield f"goes from {before.level} to {after.level}"
    if before.frozen and not after.frozen:
        yield "is no longer frozen"
    for section in before.locked_sections:
        if section not in after.locked_sections:
            yield f"no longer locks {section}"
    if before.approved_by != after.approved_by == "host":
        yield "leaves approval to the git host"
    if before.approvers and not (after.approvers and set(after.approvers) <= set(before.approvers)):
        yield "admits other approvers"
    if before.distinct_approver and not after.distinct_approver:
        yield "lets a proposer approve"
    if before.tests != after.tests and (
        before.tests is None or any(it not in (after.tests or ()) for it in before.tests)
    ):
        yield "runs other tests" if after.tests != [] else "runs no tests"
    if before.allowed_signers not in (None, after.allowed_signers):
        yield "takes its signers from elsewhere" if after.allowed_signers else "needs no signature"
