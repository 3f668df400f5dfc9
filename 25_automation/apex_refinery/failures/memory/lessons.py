"""Saving a lesson: as a record, or as an untracked note."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

from apex_refinery.changes.proposals.records import named_by_content
from apex_refinery.changes.proposals.targets import Target, resolve_target
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common import checkout_link, limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, visible
from apex_refinery.failures.memory.local import LocalMemory, MemoryNote, notes_of, remember
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.record_types import LessonRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.views.memory import memory_key
from apex_refinery.repository.workspace import Workspace, open_workspace


class Lesson(Struct):
    title: str
    what: str = ""
    why: str = ""
    where: str = ""
    learned: str = ""

    def labelled(self) -> dict[str, str]:
        return {name.capitalize(): text for name, text in self.as_dict().items() if text}


class SavedLesson(Struct):
    id: str
    created: bool
    local: bool
    path: str | None = None
    commit: str | None = None
    branch: str | None = None


def save(
    folder: Path,
    lesson: Lesson,
    notify: Notify,
    *,
    skill: str | None = None,
    commit: bool | None = None,
    local: bool = False,
) -> SavedLesson:
    """The lesson is about `skill`, or else the repository. Outside a governed one, it is a local note."""
    lesson, place = _cleaned(lesson, notify), LocalMemory.of(folder)
    if local or not checkout_link.governed_root(str(folder)):
        return save_locally(place, lesson, skill)
    with open_workspace(folder, notify, to_write=True) as workspace:
        commit = will_commit(workspace.repository, commit)
        require_sound_repository(workspace, "lesson")
        target = resolve_target(workspace, skill or workspace.repository.settings.name, folder)
        return _file(workspace, target, lesson, notify, commit)


def save_locally(place: LocalMemory, lesson: Lesson, skill: str | None, task: str = "") -> SavedLesson:
    id = "LOCAL-" + hashlib.sha256(json.dumps([skill, *lesson.as_tuple()]).encode()).hexdigest()[:8]
    is_new = all(note.id != id for note in notes_of(place))
    at = datetime.now(UTC).isoformat(timespec="seconds")
    remember(place, MemoryNote(id, "lesson", at, skill and redact(skill), lesson.labelled(), task))
    return SavedLesson(id, is_new, local=True)


def _file(workspace: Workspace, target: Target, lesson: Lesson, notify: Notify, commit: bool) -> SavedLesson:
    repository = workspace.repository
    what, why, where, learned = (it or None for it in (lesson.what, lesson.why, lesson.where, lesson.learned))
    filed = LessonRecord(target.about, lesson.title, what, why, where, learned)
    record = named_by_content(repository, "LES", target.name, filed)
    if record.id in workspace.records.lessons:
        return SavedLesson(record.id, False, False, record.path)
    require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=False)
    summary = one_line(lesson.title, 120)
    draft = ChangeDraft("lesson", f"remember {record.id}", summary, memory_key(target.about), [record])
    saved = save_change(repository, draft, notify, commit=commit)
    return SavedLesson(record.id, True, False, record.path, saved.commit, saved.branch)


def _cleaned(lesson: Lesson, notify: Notify) -> Lesson:
    title, *parts = given = [text.replace("\r\n", "\n").strip() for text in lesson.as_tuple()]
    if not title or not any(parts):
        remedy = "Give a title, and at least one of what, why, where and learned."
        raise ApexError("A lesson needs a title and something to say.", remedy)
    if sum(map(len, given)) > limits.LESSON_CHARACTERS:
        raise ApexError(f"The lesson is longer than {limits.LESSON_CHARACTERS:,} characters.", "Shorten it.")
    title, *parts = redacted = list(map(redact, given))
    if redacted != given:
        notify("The lesson held something that looks like a secret. It is redacted.")
    return Lesson(one_line(title), *map(visible, parts))
