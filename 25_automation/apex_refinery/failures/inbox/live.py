"""Capturing from a hook. It takes no lock and commits nothing."""

from collections import deque
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from apex_refinery.agents import events
from apex_refinery.agents.events import Event, string
from apex_refinery.agents.transcripts import TranscriptPosition, events_in
from apex_refinery.common import limits
from apex_refinery.failures.capture.conversation import captures_in, opens_turn
from apex_refinery.failures.capture.corrections.rules import is_correction

# Enough to reach back to where a skill of many turns was loaded.
_TURNS = 30


def capture_live(root: str, transcript: str, payload: Mapping[str, object]) -> None:
    """Reads the transcript's end as `apex capture` would, then the hook's event, which is not in it yet."""
    found = list(captures_in(_with_event(Path(transcript), payload), is_correction))
    if not found:
        return
    from apex_refinery.failures.inbox.unfiled import Inbox, undecided, with_targets
    from apex_refinery.repository.git import Worktree
    from apex_refinery.repository.repository import Repository
    from apex_refinery.repository.workspace import Workspace

    # Not `open_workspace`, which would finish an interrupted command, and so commit.
    workspace = Workspace(Repository(Worktree.containing(Path(root))))
    inbox, new = Inbox(workspace), undecided(workspace, found)
    for capture, waiting in zip(new, with_targets(workspace, new), strict=True):
        if waiting.target and not inbox.get(capture.id):
            inbox.put(capture.replace(digest=waiting.capture.digest))


def _with_event(path: Path, payload: Mapping[str, object]) -> Iterator[tuple[TranscriptPosition, Event]]:
    place = TranscriptPosition("", path.name)
    for place, event in _last_turns(path):
        yield place, event
    now = place.replace(at=datetime.now(UTC).isoformat())
    if payload.get("hook_event_name") == "UserPromptSubmit":
        yield now, events.UserPrompt(string(payload.get("prompt")))
    else:
        call = string(payload.get("tool_use_id"))
        action = events.action_of(payload.get("tool_name"), payload.get("tool_input"))
        yield now, events.ToolCalled(call, action)
        yield now, events.ToolReturned(call, string(payload.get("error")))


def _last_turns(transcript: Path) -> Iterator[tuple[TranscriptPosition, Event]]:
    """Only whole turns: without its start a turn has another id, and would be captured twice."""
    turns: deque[list[tuple[TranscriptPosition, Event]]] = deque(maxlen=_TURNS)
    for place, event in events_in(transcript, limits.HOOK_TRANSCRIPT_BYTES):
        if opens_turn(event):
            turns.append([])
        if turns:
            turns[-1].append((place, event))
    return chain.from_iterable(turns)
