"""Capturing failures and retrying a task. Filing a capture and granting a retry are a person's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from apex_refinery.base import link
from apex_refinery.capture.reading import files_at
from apex_refinery.delegation.provenance import require_inside
from apex_refinery.intake.capturing import Captured, Options, capture, list_inbox
from apex_refinery.mcp.tool import READS, RECORDS, Call, Effects, Skill, Tool
from apex_refinery.retry.course import Outcome
from apex_refinery.retry.operations import Request, step
from apex_refinery.retry.task import Task


def capture_failures(
    call: Call,
    path: Annotated[str | None, "A JUnit report, test log or transcript in the project, or a folder."] = None,
    skill: Annotated[str | None, "The skill to blame for failed tests outside any skill's folder."] = None,
) -> Captured:
    """Find corrections and errors, by default in this project's transcripts, and put them in the inbox.

    Nothing reaches git. Only the user files a capture, with `apex capture --inbox`.
    """
    root = Path(link.project_root(str(call.folder)) or call.folder).resolve()
    paths = [root / path] if path else []
    for given in paths:
        require_inside(root, given)
        for file in files_at([given]):
            require_inside(root, file)
    return capture(call.folder, paths, Options(skill), call.notify)


def list_captures(call: Call) -> Captured:
    """The captured failures that wait for the user to file or dismiss them."""
    return list_inbox(call.folder, call.notify)


def retry_task(
    call: Call,
    task: Annotated[str, "The original task, word for word, or its fingerprint."],
    failure: Annotated[str, "The output that shows how the last attempt failed."] = "",
    tried: Annotated[str, "What the last attempt did."] = "",
    changed: Annotated[Sequence[str], "The files that it changed, from the project's root."] = (),
    criteria: Annotated[str, "What success means."] = "",
    skill: Skill = "",
    succeeded: Annotated[bool, "The last attempt passed its verification. Saves the lesson."] = False,
) -> Outcome:
    """Record how an attempt at a task ended, and get the prompt for the next. It runs nothing.

    On `retry`, follow `prompt`, verify, and call again. On `escalated` or `needs_approval`, stop and show
    the user `report`.
    """
    request = Request(Task(task, criteria, skill=skill), failure, tried, tuple(changed), succeeded)
    return step(call.folder, request, call.notify)


TOOLS = (Tool(capture_failures, RECORDS), Tool(list_captures, READS), Tool(retry_task, Effects()))
