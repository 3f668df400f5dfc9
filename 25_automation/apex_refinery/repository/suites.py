"""A subject's suite: the cases on which every change of it must be tried.

Cases are matched by what they ask and check. An id proves nothing, because any case can take it.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import cached_property

from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Case, content_of
from apex_refinery.engine.values import digest
from apex_refinery.repository.acceptance import earlier_paths
from apex_refinery.repository.branch import Branch
from apex_refinery.repository.facts import CaseFacts
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.named_runners import NamedRunners
from apex_refinery.repository.record_types import CaseRecord
from apex_refinery.repository.records import Records
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects.case_files import SubjectCases, cases_in_files
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.unrunnable import why_unrunnable
from apex_refinery.repository.views.memory import memory_key


class SuiteCase(Struct):
    case: Case
    origin: str
    """A record's id, or a path."""
    content: str

    @classmethod
    def of(cls, case: Case, origin: str) -> "SuiteCase":
        return cls(case, origin, content_of(case))


class Suite(Struct):
    present: list[SuiteCase]
    """What the working tree holds."""
    from_base: list[SuiteCase]
    """What the base holds, and the working tree keeps or has made stricter. With no base, `present`."""
    lost: list[SuiteCase]
    """What the base holds, and the working tree has removed or weakened. That is a looser rule."""
    unreadable: dict[str, str] = {}
    """Why each case that the working tree's files hold, and Apex cannot read, is left out of every run."""

    @property
    def cases(self) -> list[SuiteCase]:
        return distinct([*self.present, *self.from_base])


def distinct(cases: Iterable[SuiteCase]) -> list[SuiteCase]:
    """Of cases with the same content, a regression case is kept before any other."""
    by_content: dict[str, SuiteCase] = {}
    for each in sorted(cases, key=lambda it: it.case.role != "regression"):
        by_content.setdefault(each.content, each)
    return list(by_content.values())


def live_case_records(records: Records, keys: Set[str]) -> Iterator[CaseFacts]:
    """`keys` are a subject's `memory_key`s. A protected case stays until it is retired."""
    superseded = {it.supersedes for it in records.cases.values()} - records.decisions.protected_cases.keys()
    gone = superseded | records.decisions.retired_cases | set(map(stem_of, records.redacted))
    return (it for id, it in records.cases.items() if memory_key(it.subject) in keys and id not in gone)


class Suites:
    """Each subject's suite is read once."""

    def __init__(self, repository: Repository, inventory: Inventory, branch: Branch | None) -> None:
        self._repository, self._inventory, self._branch = repository, inventory, branch
        self._known: dict[str, Suite] = {}

    def of(self, path: str) -> Suite:
        if path not in self._known:
            self._known[path] = self._read(path)
        return self._known[path]

    def recorded(self, id: str) -> Case:
        return Case.from_json(self._repository.read_record(CaseRecord, id).case)

    def _read(self, path: str) -> Suite:
        records, subject = self._repository.records, self._inventory.subjects.get(path)
        keys = earlier_paths(records.changes.values(), path)
        found = _found(self._inventory, subject)
        in_files = _as_suite(found)
        unreadable = {f"{it.id} in {it.origin}": "Apex cannot read it" for it in found.left_out}
        on_record = {id: self._on_record(records, id) for id in _standing_ids(records, keys)}
        present = distinct([*on_record.values(), *in_files])
        if self._branch is None:
            return Suite(present, present, [], unreadable)
        held = [on_record.get(id) or self._on_record(records, id) for id in self._recorded_at_base(keys)]
        for place in [_moved_to(subject, key) for key in sorted(keys)] if subject else []:
            held += _as_suite(_found(self._at_base, self._at_base.same_subject(place)))
        named = NamedRunners.of(self._branch.base.rules.settings)
        suite = _compared(present, distinct(held), lambda it: not why_unrunnable(it, subject, named, {}))
        return suite.replace(unreadable=unreadable)

    @cached_property
    def _at_base(self) -> Inventory:
        assert self._branch
        files = CommittedFiles(self._repository.worktree, self._branch.base.merge_base)
        return Inventory(self._branch.base.rules, files)

    def _recorded_at_base(self, keys: Set[str]) -> Iterator[str]:
        """Less those that were retired, reverted or rolled back: each of those has a gate of its own."""
        assert self._branch
        now, then = self._repository.records, self._branch.records_at_base
        released = then.decisions.protected_cases.keys() - now.decisions.protected_cases.keys()
        gone = released | now.decisions.retired_cases
        return (id for id in _standing_ids(then, keys) if id in now.cases and id not in gone)

    def _on_record(self, records: Records, id: str) -> SuiteCase:
        case = self.recorded(id)
        is_protected = id in records.decisions.protected_cases
        return SuiteCase.of(case.replace(role="regression") if is_protected else case, id)


def _standing_ids(records: Records, keys: Set[str]) -> list[str]:
    """A proposal's cases are its own until it is promoted."""
    protected = records.decisions.protected_cases
    return [it.id for it in live_case_records(records, keys) if it.proposal is None or it.id in protected]


def _found(inventory: Inventory, subject: Subject | None) -> SubjectCases:
    return cases_in_files(inventory, subject) if subject else SubjectCases()


def _as_suite(found: SubjectCases) -> list[SuiteCase]:
    return [SuiteCase.of(it.case, it.origin) for it in found.cases]


def _moved_to(subject: Subject, path: str) -> Subject:
    prefix = f"{path}/".removeprefix("./")
    moved = subject._replace(path=path, prefix=prefix, entry=prefix + subject.entry_name)
    return subject if path == subject.path else moved


def _compared(present: list[SuiteCase], held: list[SuiteCase], can_run: Callable[[Case], bool]) -> Suite:
    by_prompt: dict[str, list[Case]] = {}
    for each in present:
        by_prompt.setdefault(digest(each.case.turns), []).append(each.case)
    suite = Suite(present, [], [])
    for each in held:
        stricter = (it for it in by_prompt.get(digest(each.case.turns), ()) if _is_as_strict(it, each.case))
        # A check that the named runner cannot grade would excuse the whole case from later runs.
        is_kept = any(
            it.checks == each.case.checks or can_run(it) or not can_run(each.case) for it in stricter
        )
        (suite.from_base if is_kept else suite.lost).append(each)
    return suite


def _is_as_strict(new: Case, old: Case) -> bool:
    """Under a threshold, a further check could make up for one that fails."""
    if old.role == "regression" != new.role:
        return False
    only_adds_checks = new.threshold is None and all(check in new.checks for check in old.checks)
    return content_of(new.replace(checks=old.checks) if only_adds_checks else new) == content_of(old)
