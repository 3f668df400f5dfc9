"""`apex status`: where things stand, and what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.changes.lists import Row, proposal_rows, rows_of
from apex_refinery.changes.promotion.proven import filed_proposal
from apex_refinery.changes.proposals.staleness import WAITING
from apex_refinery.changes.suite_coverage import SkillCoverage
from apex_refinery.checks.check import GATES, report_of, run_gates
from apex_refinery.common import checkout_link, layout
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.failures.inbox.due import Due, due_in
from apex_refinery.failures.inbox.unfiled import waiting_in
from apex_refinery.repository.installed import StaleCopy, stale_copies
from apex_refinery.repository.originals import read_originals
from apex_refinery.repository.session import Notify
from apex_refinery.repository.ungoverned import open_skills
from apex_refinery.repository.workspace import Workspace, open_workspace

_RECENT = 5


class NextStep(Struct):
    command: str
    why: str


class SuiteOverview(Struct):
    cases: int
    without_cases: list[str]
    skills: list[Row]
    """Those that have cases, with their last results. The ones that need attention come first."""


class Status(Struct):
    name: str
    branch: str | None
    policy: str | None
    """None before `apex init`, when only the skills and their tests are known."""
    skills: int
    next: list[NextStep]
    tests: SuiteOverview
    drifted: list[str] = []
    proposals: dict[str, int] = {}
    stale_proposals: int = 0
    """Of those that are open, drafts or approved."""
    unaddressed_mistakes: int = 0
    inbox: int = 0
    due: list[Due] = []
    errors: int = 0
    warnings: int = 0
    recent: list[Row] = []
    copies: list[StaleCopy] = []


def status(folder: Path, notify: Notify) -> Status:
    if before_init := _before_init(folder, notify):
        return before_init
    with open_workspace(folder, notify) as workspace:
        report = report_of(workspace, run_gates(workspace, GATES))
        proposals, settings = proposal_rows(workspace), workspace.repository.settings
        drifted = [drift.path for drift in workspace.drifts] if workspace.changes_are_readable else []
        live = [row for row in proposals if row["status"] in WAITING]
        waiting = waiting_in(workspace)
        due = due_in(workspace, waiting)
        steps = [*_repairs(workspace, report.findings, drifted), *_work(workspace, due, len(waiting), live)]
        tests = _tests(workspace)
        steps += [*_unfiled_results(workspace), *_tests_due(tests)]
        return Status(
            name=settings.name,
            branch=workspace.repository.worktree.branch(),
            policy=str(settings.policy.level),
            skills=report.skills,
            drifted=drifted,
            proposals=dict(Counter(str(row["status"]) for row in proposals)),
            stale_proposals=sum(bool(row["stale"]) for row in proposals),
            unaddressed_mistakes=len(workspace.records.unaddressed_mistakes),
            inbox=len(waiting),
            due=due,
            errors=len(report.errors),
            warnings=len(report.findings) - len(report.errors),
            recent=live[:_RECENT],
            next=steps or [NextStep("apex improve-skill SKILL --failure TEXT", "when a skill lets you down")],
            tests=tests,
            copies=stale_copies(workspace, Path(checkout_link.project_root(str(folder)) or folder)),
        )


def _before_init(folder: Path, notify: Notify) -> Status | None:
    """For a git repository that has skills but no settings, unless a governed checkout is linked."""
    root = checkout_link.project_root(str(folder))
    if root is None or Path(root, layout.SETTINGS).exists() or checkout_link.linked_root():
        return None
    with open_skills(folder, notify) as workspace:
        if not (skills := len(workspace.inventory.subjects)):
            return None
        repository, tests = workspace.repository, _tests(workspace)
        steps = [NextStep("apex lint .", "see whether an agent will load them"), *_tests_due(tests)]
        if not tests.cases:
            steps.append(NextStep("apex cases draft SKILL --runner KIND:MODEL", "have a model write cases"))
        elif not any(it["result"] for it in tests.skills):
            steps.append(NextStep("apex test --runner KIND:MODEL", "run their cases"))
        steps.append(NextStep("apex init --light", "keep proof of each change in git"))
        return Status(repository.settings.name, repository.worktree.branch(), None, skills, steps, tests)


def _unfiled_results(workspace: Workspace) -> Iterator[NextStep]:
    """Of runs that ended while another branch was checked out."""
    worktree = workspace.repository.worktree
    if not (worktree.state_dir / "runs").is_dir():
        return
    from apex_refinery.repository.run_folders import unfiled

    for note in (it for it in unfiled(worktree) if it.branch == worktree.branch()):
        from apex_refinery.experiments.reports import status_of

        if status_of(workspace, note.id).state == "unfiled":
            yield NextStep(f"apex experiment run {note.id} --yes", "file its result: every trial has run")


def _tests(workspace: Workspace) -> SuiteOverview:
    rows = [row for row in rows_of(workspace, "skill") if row["digest"]]
    keys = ("name", "path", *SkillCoverage.__struct_fields__)
    tested = sorted(({key: row[key] for key in keys} for row in rows if row["cases"]), key=_urgency)
    without = [str(row["name"]) for row in rows if not row["cases"]]
    return SuiteOverview(sum(int(row["cases"] or 0) for row in rows), without, tested)


def _urgency(row: Row) -> tuple[bool, bool, bool]:
    return row["result"] in (None, "passed"), not (row["stale"] or row["edited"]), row["result"] is not None


def _tests_due(tests: SuiteOverview) -> Iterator[NextStep]:
    """Only where a runner has worked before, so that the command can be run as it stands."""
    for row in [it for it in tests.skills if it["result"] and not all(_urgency(it)[:2])][:1]:
        runner = "" if row["runner"] == "default" else f" --runner {shlex.quote(str(row['runner']))}"
        why = (
            "it has changed"
            if row["edited"]
            else "its model has changed"
            if row["stale"]
            else "it did not pass"
        )
        yield NextStep(f"apex test {shlex.quote(str(row['path']))}{runner}", f"test it again: {why}")


def _repairs(workspace: Workspace, findings: list[Finding], drifted: list[str]) -> Iterator[NextStep]:
    families = {found.rule.partition("-")[0] for found in findings}
    if "structure" in families:
        yield NextStep("apex init", "restore what is missing")
    if (originals := read_originals(workspace.repository)) and originals.are_behind:
        yield NextStep("apex init --upgrade", "take this version's schemas, templates and commands")
    if "registry" in families:
        yield NextStep("apex sync --write", "bring the views up to date")
    if drifted:
        yield from _acceptance(workspace, drifted)
    if families - {"structure", "registry", "drift"}:
        yield NextStep("apex check", "see the findings")


def _acceptance(workspace: Workspace, drifted: list[str]) -> Iterator[NextStep]:
    subjects = workspace.inventory.subjects
    proven = [it for it in drifted if it in subjects and filed_proposal(workspace, subjects[it])]
    if proven:
        yield NextStep(f"apex approve {shlex.join(proven)}", "accept what `apex prove` filed")
    elif any(it in subjects and workspace.policies.of(it).needs_trials for it in drifted):
        yield NextStep("apex prove --reason TEXT", "test the edits, as the policy requires")
    else:
        which = "--all" if drifted[1:] else shlex.quote(drifted[0])
        for path in [it for it in drifted if workspace.policies.of(it).needs_approval][:1]:
            yield NextStep(f"apex approve {shlex.quote(path)}", "its policy requires an approval")
        yield NextStep(f"apex record {which} --reason TEXT", f"accept {count(len(drifted), 'changed skill')}")


def _work(workspace: Workspace, due: list[Due], waiting: int, live: list[Row]) -> Iterator[NextStep]:
    if waiting:
        yield NextStep("apex capture --inbox", f"file or dismiss {count(waiting, 'capture')}")
    for it in [it for it in due if it.mistakes and not it.predates][:_RECENT]:
        why = f"it recurred after {it.recurs_after}" if it.recurs_after else f"seen {count(it.seen, 'time')}"
        yield NextStep(f"apex improve-skill {shlex.quote(it.skill)} --group {it.mistakes[0]}", why)
    if mistakes := workspace.records.unaddressed_mistakes:
        name = shlex.quote(workspace.repository.settings.name)
        yield NextStep(f"apex improve-skill {name}", f"draft proposals for {count(len(mistakes), 'mistake')}")
    for approved in [row for row in live if row["status"] == "approved" and not row["stale"]][:1]:
        yield NextStep(f"apex promote {approved['id']}", "apply what was approved")
    if live:
        yield NextStep(f"apex show {live[0]['id']}", "review the newest proposal")
    if not workspace.inventory.subjects:
        yield NextStep("apex record --all --reason TEXT", "once you have added a folder with a SKILL.md")
