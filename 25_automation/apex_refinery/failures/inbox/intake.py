"""`apex capture`: finding failures in files, and adding them to the inbox. It commits nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from apex_refinery.agents.transcripts import transcripts_of
from apex_refinery.changes.proposals.targets import resolve_skill
from apex_refinery.common import checkout_link
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.capture.corrections.rules import is_correction
from apex_refinery.failures.capture.reader import captures_of, files_at
from apex_refinery.failures.inbox import doubtful
from apex_refinery.failures.inbox.doubtful import DoubtfulTurn, SortedTurns
from apex_refinery.failures.inbox.due import due_in
from apex_refinery.failures.inbox.unfiled import (
    Inbox,
    PendingCapture,
    undecided,
    waiting_in,
    with_targets,
    with_versions,
)
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace


class CaptureOptions(Struct):
    skill: str | None = None
    """The skill to blame for failed tests outside any skill's folder."""
    model: Path | None = None
    dry_run: bool = False
    doubtful: bool = False
    """Also list the turns that may be corrections."""


class CaptureRow(Struct):
    id: str
    skill: str | None
    kind: str
    text: str
    place: str
    at: str | None
    prompt: str | None
    context: str | None
    can_be_filed: bool = False
    recurs_after: str | None = None
    predates: str | None = None
    """The fix that the copy which ran does not have."""
    sign: str | None = None


class Captured(Struct):
    mistakes: list[CaptureRow]
    """The captures that are neither filed nor dismissed."""
    added: int = 0
    files: int = 0
    doubtful: list[DoubtfulTurn] = []
    more_doubtful: int = 0
    """How many older ones will be listed once these are sorted."""


def capture(folder: Path, paths: Sequence[Path], options: CaptureOptions, notify: Notify) -> Captured:
    """With no path, it reads the transcripts of the project that holds `folder`."""
    project = Path(checkout_link.project_root(str(folder)) or folder).resolve()
    files = list(files_at(folder / path for path in paths)) if paths else transcripts_of(project)
    named = {folder / path for path in paths}
    if options.dry_run and not checkout_link.governed_root(str(folder)):
        found, in_doubt = _read(files, named, options, notify)
        rows = [_row(_with_default_skill(it, options.skill)) for it in found]
        return _with_doubtful(Captured(rows, len(rows), len(files)), in_doubt)
    with open_governed(folder, notify, dry_run=options.dry_run) as workspace:
        skill = options.skill and str(resolve_skill(workspace, options.skill, folder).about.path)
        found, in_doubt = _read(files, named, options, notify)
        found = undecided(workspace, (_with_default_skill(it, skill) for it in found))
        in_doubt = doubtful.unsorted(workspace, undecided(workspace, in_doubt))
        if not options.dry_run:
            doubtful.hold(workspace, doubtful.newest(in_doubt))
        return _with_doubtful(_add(workspace, found, options.dry_run).replace(files=len(files)), in_doubt)


def _with_doubtful(captured: Captured, turns: list[Capture]) -> Captured:
    listed = list(map(doubtful.shown, doubtful.newest(turns)))
    return captured.replace(doubtful=listed, more_doubtful=len(turns) - len(listed))


def sort_turns(
    folder: Path, keep: Sequence[str], skip: Sequence[str], notify: Notify, *, dry_run: bool = False
) -> SortedTurns:
    with open_governed(folder, notify, dry_run=dry_run) as workspace:
        return doubtful.sort(workspace, keep, skip, dry_run)


def list_inbox(folder: Path, notify: Notify) -> Captured:
    with open_governed(folder, notify) as workspace:
        return Captured(_rows(workspace, waiting_in(workspace)))


def dismiss(folder: Path, ids: Sequence[str], notify: Notify, *, dry_run: bool = False) -> list[str]:
    with open_governed(folder, notify, dry_run=dry_run) as workspace:
        dismissed = [it.capture.id for it in select_captures(workspace, ids)]
        for id in () if dry_run else dismissed:
            Inbox(workspace).dismiss(id)
        return dismissed


def select_captures(workspace: Workspace, ids: Sequence[str]) -> list[PendingCapture]:
    waiting = {it.capture.id: it for it in waiting_in(workspace)}
    for id in set(ids) - {*waiting, "all"}:
        remedy = "Run `apex capture --inbox` to see the ids."
        raise ApexError(f"The inbox holds no capture {one_line(id, 80)}.", remedy)
    return [waiting[id] for id in (waiting if "all" in ids else dict.fromkeys(ids))]


@contextmanager
def open_governed(
    folder: Path, notify: Notify, *, to_write: bool = False, dry_run: bool = False
) -> Iterator[Workspace]:
    """Opens the project if it is governed, and else the linked checkout, without a notice about the link."""
    root = Path(checkout_link.governed_root(str(folder)) or folder)
    with open_workspace(root, notify, to_write=to_write, dry_run=dry_run) as workspace:
        yield workspace


def _read(
    files: list[Path], named: set[Path], options: CaptureOptions, notify: Notify
) -> tuple[list[Capture], list[Capture]]:
    """The captures, and the doubtful turns. A model leaves none in doubt."""
    if options.model is None:
        found = _captures_in(files, named, options.doubtful, notify)
        return [it for it in found if not it.is_doubtful], [it for it in found if it.is_doubtful]
    from apex_refinery.failures.capture.corrections.model import ModelClassifier

    model = ModelClassifier(options.model)
    found = _captures_in(files, named, True, notify)
    # The model sees only words, so it is not asked about what a refusal, interruption or retry marks.
    asked = [it for it in found if it.sign in ("wording", "doubt")]
    others = {it.id for it in asked} - model.corrections_among(asked, notify)
    return [it.replace(sign="sorted") if it.is_doubtful else it for it in found if it.id not in others], []


def _captures_in(files: list[Path], named: set[Path], with_doubtful: bool, notify: Notify) -> list[Capture]:
    """An unreadable file is an error only if the user named it. One found in a folder is skipped."""
    found: dict[str, Capture] = {}  # By id, because a forked conversation repeats the rows of its origin.
    for path in files:
        try:
            found |= {it.id: it for it in captures_of(path, is_correction, notify, with_doubtful)}
        except (ApexError, OSError) as error:
            if path in named:
                raise
            notify(f"Skipped: {error}")
    return list(found.values())


def _with_default_skill(found: Capture, skill: str | None) -> Capture:
    return found.replace(skill=skill) if skill and found.skill is None else found


def _add(workspace: Workspace, found: list[Capture], dry_run: bool) -> Captured:
    inbox = Inbox(workspace)
    held = {it.id: inbox.get(it.id) for it in found}
    # A capture gains its skill when its report is read again with --skill.
    new = {it.id: it for it in found if not (old := held[it.id]) or (it.skill and not old.skill)}
    for each in () if dry_run else with_versions(workspace, list(new.values())):
        inbox.put(each)
    waiting = with_targets(workspace, (new.get(it.id) or held[it.id] or it for it in found))
    return Captured(_rows(workspace, waiting), sum(old is None for old in held.values()))


def _rows(workspace: Workspace, waiting: list[PendingCapture]) -> list[CaptureRow]:
    rows = {it.id: _row(it).replace(can_be_filed=target is not None) for it, target in waiting}
    for due in due_in(workspace, waiting):
        for id in due.captures:
            rows[id] = rows[id].replace(recurs_after=due.recurs_after, predates=due.predates)
    return list(rows.values())


def _row(capture: Capture) -> CaptureRow:
    return msgspec.convert(capture, CaptureRow, from_attributes=True)
