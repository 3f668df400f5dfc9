"""The overview, the list of skills, and a skill's text and history."""

import shlex
from collections import Counter

from apex_refinery.changes.approval.queue import queued_proposals
from apex_refinery.changes.proposals.targets import keys_of, resolve_skill
from apex_refinery.changes.provenance.annotated_text import annotated_text
from apex_refinery.changes.provenance.line_labels import meaning_of
from apex_refinery.changes.provenance.why import why
from apex_refinery.changes.skill_health import CONDITIONS, health_of, health_of_all
from apex_refinery.changes.suite_coverage import Coverage
from apex_refinery.experiments.agenda import agenda
from apex_refinery.repository.suite_history import history_of
from apex_refinery.repository.workspace import Workspace
from apex_refinery.web.page_request import Page, PageRequest
from apex_refinery.web.process_pages import links_from_history


def overview(request: PageRequest) -> Page:
    with request.workspace() as workspace:
        return request.page("overview", agenda=agenda(workspace, request.notify), **_health(workspace))


def skills(request: PageRequest) -> Page:
    with request.workspace() as workspace:
        return request.page("skills", **_health(workspace))


def _health(workspace: Workspace) -> dict[str, object]:
    found = health_of_all(workspace)
    numbers = Counter(it.condition for it in found)
    return {
        "skills": found,
        "conditions": {it: numbers[it] for it in CONDITIONS if numbers[it]},
        "proposed": Counter(it.path for it in queued_proposals(workspace) if it.is_waiting),
    }


def skill(request: PageRequest) -> Page:
    with request.workspace() as workspace:
        workspace.records.require_readable()
        subject = resolve_skill(workspace, request.field("path"), request.folder).subject
        assert subject
        runs = history_of(workspace.repository.worktree, subject.path)
        runner = [word for it in runs[:1] if it.runner != "default" for word in ("--runner", it.runner)]
        return request.page(
            "skill",
            skill=health_of(workspace, subject, Coverage(workspace)),
            text=annotated_text(workspace, subject, request.fields.get("file")),
            runs=runs,
            waiting=[it for it in queued_proposals(workspace) if it.is_waiting and it.path == subject.path],
            arguments=shlex.join([subject.path, *runner]),
            meaning_of=meaning_of,
            links=links_from_history(subject.path),
        )


def history(request: PageRequest) -> Page:
    found = why(request.folder, request.field("skill"), request.notify)
    with request.workspace() as workspace:
        is_present = workspace.inventory.present(found.path, as_file=True) is not None
        paths = {found.path}
        if is_present:
            paths = keys_of(workspace, resolve_skill(workspace, found.path, request.folder))
        proposals = [it for it in queued_proposals(workspace) if it.path in paths]
    links = links_from_history(found.path)
    return request.page("history", history=found, proposals=proposals, links=links, is_present=is_present)
