"""`apex status`: where things stand, and what to do next."""

import shlex
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from apex_refinery.base.findings import Finding
from apex_refinery.base.text import count
from apex_refinery.checks.check import GATES, report_of, run_gates
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.governance.listing import Row, rows_of
from apex_refinery.intake.due import Due, due_in
from apex_refinery.intake.waiting import waiting_in
from apex_refinery.store.originals import read_originals
from apex_refinery.store.session import Notify

_RECENT = 5


class Step(NamedTuple):
    command: str
    why: str


class Status(NamedTuple):
    name: str
    branch: str | None
    policy: str
    skills: int
    drifted: list[str]
    proposals: dict[str, int]
    unaddressed_mistakes: int
    inbox: int
    due: list[Due]
    errors: int
    warnings: int
    recent: list[Row]
    next: list[Step]


def status(folder: Path, notify: Notify) -> Status:
    with inspecting(folder, notify) as inspection:
        report = report_of(inspection, run_gates(inspection, GATES))
        proposals, settings = rows_of(inspection, "proposal"), inspection.repository.settings
        drifted = [drift.path for drift in inspection.drifts] if inspection.changes_are_readable else []
        live = [row for row in proposals if row["status"] in ("open", "draft", "approved")]
        waiting = waiting_in(inspection)
        due = due_in(inspection, waiting)
        return Status(
            name=settings.name,
            branch=inspection.repository.worktree.branch(),
            policy=settings.policy["level"],
            skills=report.skills,
            drifted=drifted,
            proposals=dict(Counter(str(row["status"]) for row in proposals)),
            unaddressed_mistakes=len(inspection.records.unaddressed_mistakes),
            inbox=len(waiting),
            due=due,
            errors=len(report.errors),
            warnings=len(report.findings) - len(report.errors),
            recent=live[:_RECENT],
            next=_steps(inspection, report.findings, drifted, live, _learning(due, len(waiting))),
        )


def _learning(due: list[Due], waiting: int) -> list[Step]:
    steps = [Step("apex capture --inbox", f"file or dismiss {count(waiting, 'capture')}")] if waiting else []
    for it in [it for it in due if it.mistakes][:_RECENT]:
        why = f"it recurred after {it.recurs_after}" if it.recurs_after else f"seen {count(it.seen, 'time')}"
        steps.append(Step(f"apex improve-skill {shlex.quote(it.skill)} --group {it.mistakes[0]}", why))
    return steps


def _upgrading(inspection: Inspection) -> list[Step]:
    originals = read_originals(inspection.repository)
    step = Step("apex init --upgrade", "take this version's schemas, templates and commands")
    return [step] if originals and originals.are_behind else []


def _steps(
    inspection: Inspection, findings: list[Finding], drifted: list[str], live: list[Row], learning: list[Step]
) -> list[Step]:
    families, steps = {found.rule.partition("-")[0] for found in findings}, []
    if "structure" in families:
        steps.append(Step("apex init", "restore what is missing"))
    steps += _upgrading(inspection)
    if "registry" in families:
        steps.append(Step("apex sync --write", "bring the views up to date"))
    if drifted:
        which = "--all" if drifted[1:] else shlex.quote(drifted[0])
        for path in [it for it in drifted if inspection.policies.of(it).needs_approval][:1]:
            steps.append(Step(f"apex approve {shlex.quote(path)}", "its policy wants a direct edit approved"))
        steps.append(
            Step(f"apex record {which} --reason TEXT", f"accept {count(len(drifted), 'changed skill')}")
        )
    if families - {"structure", "registry", "drift"}:
        steps.append(Step("apex check", "see the findings"))
    steps += learning
    if mistakes := inspection.records.unaddressed_mistakes:
        name = shlex.quote(inspection.repository.settings.name)
        steps.append(
            Step(f"apex improve-skill {name}", f"draft proposals for {count(len(mistakes), 'mistake')}")
        )
    for approved in [row for row in live if row["status"] == "approved"][:1]:
        steps.append(Step(f"apex promote {approved['id']}", "apply what was approved"))
    if live:
        steps.append(Step(f"apex show {live[0]['id']}", "review the newest proposal"))
    if not inspection.inventory.subjects:
        steps.append(Step("apex record --all --reason TEXT", "once you have added a folder with a SKILL.md"))
    return steps or [Step("apex improve-skill SKILL --failure TEXT", "when a skill lets you down")]
