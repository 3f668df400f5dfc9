"""What `apex test` found, as a page and as one file."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.scheduler.history import replay
from apex_refinery.engine.verdicts.suite_design import BASE, EDIT, CaseOutcome, CaseState
from apex_refinery.experiments import transcripts
from apex_refinery.experiments.suites import sentences
from apex_refinery.experiments.suites.results import (
    CaseDetail,
    SkillTestResult,
    SuiteReport,
    shown_state,
    stored_result,
)
from apex_refinery.experiments.transcripts import Transcript
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.suite_history import history_of
from apex_refinery.web.page_request import Page, PageRequest
from apex_refinery.web.renderer import render_file

_STATES: tuple[CaseState, ...] = ("broken", "unsettled", "flaky", "failing", "passed")
_SIDES = {BASE: "base", EDIT: "tested"}


class TestedCase(Struct):
    result: SkillTestResult
    outcome: CaseOutcome
    detail: CaseDetail | None
    transcripts: list[Transcript]

    @property
    def state(self) -> CaseState:
        return shown_state(self.outcome)

    @property
    def prompt(self) -> str:
        asked = (it.turns[-1].content for it in self.transcripts if it.turns)
        return self.detail.prompt if self.detail else next(asked, "")


def run(request: PageRequest) -> Page:
    worktree, report = _stored(request)
    return request.page("suite", **_template_values(worktree, report, request.notify))


def saved_run(request: PageRequest) -> Page:
    return Page(html_report(*_stored(request), request.notify))


def html_report(worktree: Worktree, report: SuiteReport, notify: Notify) -> str:
    return render_file("suite", **_template_values(worktree, report, notify))


def _stored(request: PageRequest) -> tuple[Worktree, SuiteReport]:
    with request.workspace() as workspace:
        worktree, id = workspace.repository.worktree, request.field("id")
    is_known = any(it.name == id for it in worktree.state_dir.glob("runs/TEST-*"))
    result = stored_result(worktree, id) if is_known else None
    if result is None:
        raise ApexError(
            f"No test run is called '{one_line(id, 80)}'.",
            "Results are kept only in the checkout that ran them. `apex test` makes a new one.",
        )
    return worktree, SuiteReport(
        result.status, [], [result], None, result.trials, len(result.left_out), {}, False
    )


def _template_values(worktree: Worktree, report: SuiteReport, notify: Notify) -> dict[str, object]:
    cases = [case for result in report.skills for case in _cases(worktree, result, notify)]
    if sum(it.size for case in cases for it in case.transcripts) > limits.REPORT_CHARACTERS:
        notify(f"The transcripts pass {limits.REPORT_CHARACTERS:,} characters, so outputs are cut short.")
        cases = [
            it.replace(transcripts=[transcripts.from_record(t.trial) for t in it.transcripts]) for it in cases
        ]
    numbers = Counter(it.state for it in cases)
    past = {it.id: it.at for result in report.skills for it in history_of(worktree, result.path)}
    return {
        "report": report,
        "headline": sentences.headline(report),
        "missable": sentences.missable(report),
        "losses": [(it.skill, loss) for it in report.skills if (loss := sentences.pooled_loss(it))],
        "remarks": sentences.notes_of(report),
        "passed_share": sentences.passed_share,
        "runner_label": sentences.runner_label,
        "times": past,
        "cases": sorted(cases, key=lambda it: _STATES.index(it.state)),
        "states": {it: numbers[it] for it in _STATES if numbers[it]},
        "sides": list(_SIDES.values()),
    }


def _cases(worktree: Worktree, result: SkillTestResult, notify: Notify) -> Iterator[TestedCase]:
    if result.id is None:
        return
    folder, by_case = folder_of(worktree, result.id), defaultdict(list)
    played = replay(folder).run()
    for it in transcripts.in_run_folder(folder, played.trials if played else (), notify):
        by_case[it.trial.case].append(it.replace(trial=it.trial.replace(variant=_SIDES[it.trial.variant])))
    details = {it.case: it for it in result.details if it.is_telling}
    yield from (TestedCase(result, it, details.get(it.case), by_case[it.case]) for it in result.cases)
