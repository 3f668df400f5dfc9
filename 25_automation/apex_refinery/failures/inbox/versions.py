"""Which version of a skill a capture is about. An installed copy may be older than the governed skill."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.text import decode_output
from apex_refinery.failures.capture.captures import Capture
from apex_refinery.failures.capture.skills_in_use import text_hash
from apex_refinery.repository.installed import accepted_digests
from apex_refinery.repository.subjects.loose import folder_digest, own_files
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class VersionFinder:
    """It reads each copy and each earlier version once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._copies: dict[str, tuple[str, datetime] | None] = {}
        self._texts: dict[str, dict[str, str]] = {}

    def earlier_digest(self, subject: Subject, capture: Capture) -> str | None:
        """The digest that ran, if it is an accepted one and not the present one."""
        earlier = accepted_digests(self._workspace, subject) - {subject.digest}
        if not earlier or capture.kind == "test_failure":
            return None
        digest = self._of_copy(capture) or self._by_text(subject).get(capture.text_hash or "")
        return digest if digest in earlier else None

    def _of_copy(self, capture: Capture) -> str | None:
        """The folder on disk is what ran only if it has not changed since."""
        folder = os.path.expanduser(capture.folder or "")
        if folder not in self._copies:
            self._copies[folder] = _digest_and_last_change(Path(folder))
        if (copy := self._copies[folder]) and capture.at and copy[1] <= datetime.fromisoformat(capture.at):
            return copy[0]
        return None

    def _by_text(self, subject: Subject) -> dict[str, str]:
        """Where versions share their instructions, the latest counts."""
        if subject.path not in self._texts:
            workspace, found = self._workspace, self._texts.setdefault(subject.path, {})
            history = workspace.histories[subject.path]
            oldest_first = sorted(history, key=lambda id: workspace.records.changes[id].at)
            past = PastVersions(workspace.inventory, subject.kind, subject.path)
            for digest in [*(history[id].digest for id in oldest_first), subject.digest]:
                with suppress(ApexError, KeyError):
                    if version := past.find(digest):
                        text = decode_output(version.content.files[subject.entry_name])
                        found[text_hash(text)] = version.subject.digest
        return self._texts[subject.path]


def _digest_and_last_change(folder: Path) -> tuple[str, datetime] | None:
    with suppress(OSError, ValueError, Unreadable):
        if folder.is_absolute() and (folder / "SKILL.md").is_file():
            # Copying can keep a file's modification time, but not this one.
            changed = max((folder / name).lstat().st_ctime for name in own_files(folder))
            return folder_digest(folder), datetime.fromtimestamp(changed, UTC)
    return None
