"""The commands of `scale.py`, in the order of a day's work, and what shows that each did its job."""

import json
import shlex
import shutil
from pathlib import Path

from governed import APEX, proposal_flags, run
from scale_repositories import SKILL, TESTED, edit_on_a_branch
from scale_step import ALL, RECORDS, SKILLS, TRIALS, Step, Values, hook, review
from scale_tools import TOOL_STEPS


def _drop_cache(folder: Path, values: Values) -> None:
    shutil.rmtree(folder / ".git/apex/cache", ignore_errors=True)


def _edit_skill(folder: Path, values: Values) -> None:
    with (folder / SKILL / "SKILL.md").open("a") as file:
        file.write("\nKeep it short.\n")


def _delete_a_view(folder: Path, values: Values) -> None:
    (folder / "23_evidence/evidence.registry.yaml").unlink()


def _ungovern(folder: Path, values: Values) -> None:
    first = run(folder, "git", "rev-list", "--max-parents=0", "HEAD").strip()
    run(folder, "git", "reset", "-q", "--hard", first)
    run(folder, "git", "clean", "-qfd")
    _drop_cache(folder, values)


def _start_a_run_that_waits(folder: Path, values: Values) -> Values:
    file = f"{values['inputs']}/unanswered.yaml"
    started = run(folder, APEX, "experiment", "run", file, "--yes", "--detach", "--json")
    return {"waiting": json.loads(started)["id"]}


def _make_the_widget_drift(folder: Path, values: Values) -> None:
    file = folder / "widgets/system-wide/hangman.yaml"
    file.write_text(file.read_text().replace("Host a game", "Hold a game"))


def _find_an_artifact(folder: Path, values: Values) -> Values:
    return {"artifact": next(it for it in folder.glob(".git/apex/runs/*/artifacts/*") if it.is_file()).name}


_CLEAN = r'"skills": $subjects,\s*"findings": \[\]'
_PROPOSE = f"improve-skill {SKILL} {shlex.join(proposal_flags(-1))}"
_RUN = "experiment run $inputs/experiment.yaml --yes --json"
_DIRECTIVE = "--proposer caller --directive 'Begin with the prefix.'"
_AGENT = "--run 'touch $inputs/done' --verify 'rm $inputs/done'"
_COMPLETE = "--failure 'No prefix' --root-cause 'It is never named' --no-regression-test 'The cases cover it'"

_WIDGET = "--site shop --id hangman"

_PROPOSALS = [
    Step("check, warm", "check --json", _CLEAN),
    Step("status", "status", r"check +passes"),
    Step("list skills", "list skills", SKILL),
    Step("list proposals", "list proposals", r"PROP-", RECORDS),
    Step("lint", "lint . --json", r'"skills": \d+', SKILLS),
    Step("doctor", "doctor", r"git"),
    Step(
        "plan", f"plan {SKILL} --failure 'No prefix' --output $inputs/plan.md --overwrite --json", r"plan\.md"
    ),
    Step("improve-skill", f"{_PROPOSE} --append 'Be kind.' --json", r'"id": "(?P<proposal>PROP-[\w-]+)"'),
    Step("show", "show $proposal", r"Be kind\.", needs="improve-skill"),
    Step("context", f"context {SKILL}", r"$proposal", needs="improve-skill"),
    Step("memory", f"memory {SKILL}", r"$proposal", needs="improve-skill"),
    Step("memory --search", "memory --search 'kind pacing commit'", r"$proposal", needs="improve-skill"),
    Step(
        "memory --save",
        f"memory {SKILL} --save 'Ask Zed' --learned 'Zed knows' --json",
        r'"(?P<lesson>LES-[\w-]+)"',
    ),
    hook("a skill with memory", SKILL, r"six questions", "improve-skill"),
    hook("a skill with none", "other", r"\A\Z", "hook: a skill with memory"),
    review("first page", "", r"$proposal", "improve-skill"),
    review("queue", "proposals", r"$proposal", "improve-skill"),
    review("proposal", "proposals/$proposal", r"Be kind\.", "improve-skill"),
    review("skills", "skills", SKILL, None),
    Step(
        "reject", "reject $proposal --reason 'Too vague' --yes", r"Rejected $proposal", needs="improve-skill"
    ),
    Step("capture --file", f"capture $inputs/junit.xml --skill {SKILL} --yes --json", r"MIS-"),
    Step(
        "retry",
        f"retry --task 'Commit it' --skill {SKILL} {_AGENT} --json",
        r'"status": "passed"',
    ),
    Step(
        "refine",
        f"refine {SKILL} --experiment $inputs/refine.yaml {_DIRECTIVE} --yes --json",
        r'"status": "converged"',
    ),
]

_EXPERIMENTS = [
    Step(
        "experiment new",
        f"experiment new {TESTED} --hypothesis 'It helps' --append 'Be brief.' --json",
        r"\.yaml",
    ),
    Step(
        "experiment run --detach",
        "experiment run $inputs/refine.yaml --yes --detach --json",
        r'"id": "(?P<detached>EXP-[\w-]+)"',
    ),
    Step(
        "experiment status, after --detach",
        "experiment status $detached --json",
        r'"state": "finished"',
        needs="experiment run --detach",
    ),
    Step(
        "experiment stop",
        "experiment stop $waiting --json",
        r'"state": "stopped"',
        ALL,
        before=_start_a_run_that_waits,
    ),
    Step("experiment plan", "experiment plan $inputs/experiment.yaml --json", r'"trials": $trials\b', ALL),
    Step(
        "experiment run, half", f"{_RUN} --max-trials $half", r'"id": "(?P<run>EXP-[\w-]+)"', ALL, exit_code=1
    ),
    Step("experiment status", "experiment status $run --json", r"\b$half\b", ALL, "experiment run, half"),
    Step("experiment run, resumed", _RUN, r'"passed": $half\b', ALL, "experiment run, half"),
    Step("experiment list", "experiment list", r"$run", ALL, "experiment run, resumed"),
    Step("experiment report", "experiment report $run", r"B wins", ALL, "experiment run, resumed"),
    Step(
        "experiment report --case",
        "experiment report $run --case c7",
        r"fix: it",
        TRIALS,
        "experiment run, resumed",
    ),
    Step(
        "experiment report, HTML",
        "experiment report $run --format html",
        r"</html>",
        TRIALS,
        "experiment run, resumed",
    ),
    Step("show an experiment", "show $run", r"better", TRIALS, "experiment run, resumed"),
    review("experiment", "experiments/$run", r"c7", "experiment run, resumed", TRIALS),
    review("case", "experiments/$run/case?name=c7", r"fix: it", "experiment run, resumed", TRIALS),
    review("blind", "experiments/$run/blind", r"fix: it", "experiment run, resumed", TRIALS),
    Step(
        "experiment select",
        f"experiment select $run B --reason 'It wins' {_COMPLETE} --json",
        r'"(?P<winner>PROP-[\w-]+)"',
        ALL,
        "experiment run, resumed",
    ),
    Step("approve", "approve $winner --yes", r"Approved $winner", ALL, "experiment select"),
    Step("promote", "promote $winner", r"Promoted $winner", ALL, "approve"),
    Step("why", f"why {SKILL}", r"$run", ALL, "promote"),
    review("history", f"history?skill={SKILL}", r"$winner", "promote", ALL),
    Step("check --base", "check --base ready --json", _CLEAN.replace(r"\[\]", ""), ALL, "promote"),
    Step("rollback", "rollback $winner --reason 'Too strict'", r"Rolled back $winner", ALL, "promote"),
    Step("cases add", f"cases add {SKILL} --id one --prompt Hi --assert contains:fix", r"Added 1 case"),
    Step("cases import", f"cases import {SKILL} $inputs/cases.yaml", r"Added [\d,]+ cases", ALL),
    Step("cases list", f"cases list {SKILL}", r"c7", ALL, "cases import"),
]

_SUITES = [
    Step(
        "test", f"test {TESTED} --yes --json", r'(?s)"status": "passed".*"id": "(?P<test>TEST-[\w-]+)"', ALL
    ),
    review("test run", "tests/$test", r"c7", "test", ALL),
    Step("ablate", f"ablate {TESTED} --yes --json", r'"status": "needed"', ALL),
    review("skill", f"skill?path={TESTED}", r"(?is)needed.*Begin with|Begin with.*needed", "ablate", ALL),
    Step(
        "cases draft",
        f"cases draft {TESTED} --from $inputs/drafts.json --yes --json",
        r'(?s)"(?P<draft>DRAFT-\w+)".*"useful"',
        ALL,
    ),
    Step("cases draft --accept", f"cases draft {TESTED} --accept $draft", r"Wrote ", needs="cases draft"),
    Step(
        "test --base",
        "test --base main --yes --json",
        rf'(?s)"status": "passed".*"skill": "{TESTED}"',
        ALL,
        before=edit_on_a_branch,
    ),
    Step(
        "prove",
        "prove --reason Shorter --yes --json",
        r'(?s)"(?P<proven>PROP-[\w-]+)".*"status": "passed"',
        ALL,
        "test --base",
    ),
    review("proven edit", "proposals/$proven", r"Keep it short", "prove", ALL),
    Step("approve a proven edit", f"approve {TESTED} --yes", r"Approved", ALL, "prove"),
]

_WIDGETS = [
    Step("widget list", "widget list --site shop", r"hangman"),
    Step("widget adopt", f"widget adopt {_WIDGET}", r"Adopted the deployed"),
    Step("widget show", f"widget show {_WIDGET} --json", r"13_skills/widgets/", needs="widget adopt"),
    Step("widget play", f"widget play {_WIDGET} --conversation $inputs/talk.json", r"Fixed it"),
    Step(
        "widget patch-instructions",
        f"widget patch-instructions {_WIDGET} --instructions-file $inputs/new.txt --yes",
        r"Patched the instructions",
        needs="widget adopt",
    ),
    Step(
        "widget restore",
        f"widget restore {_WIDGET} --yes",
        r"Deployed the accepted",
        needs="widget patch-instructions",
        before=_make_the_widget_drift,
    ),
]

_PROCESSES = [
    Step("process list", "process list", r"briefing"),
    Step("process bind", "process bind processes/refund.bpmn", r"valid with it"),
    Step("process validate", "process validate briefing", r"1 process, 0 faults"),
    Step("experiment run, a process", "experiment run $inputs/process.yaml --yes", r"waiting, 0 of 4"),
    Step(
        "experiment answer, the list",
        "experiment answer",
        r"(?s)(?P<bundle>ASK-\w+).*?\n(?P<other_bundle>ASK-\w+)",
        needs="experiment run, a process",
    ),
    review("bundle", "bundles/$bundle", r"May this briefing", "experiment answer, the list"),
    Step(
        "experiment answer",
        "experiment answer $bundle 1=approve 2=approve --json",
        r"$bundle",
        needs="experiment answer, the list",
    ),
    Step(
        "process artifact",
        "process artifact $artifact",
        r"Fixed it",
        needs="experiment answer",
        before=_find_an_artifact,
    ),
    Step("process show", "process show briefing", r"editorial-review"),
    review("process", "process?path=processes/briefing.bpmn", r"editorial-review", None),
]

_UPKEEP = [
    Step("sync", "sync --write", r"evidence\.registry", before=_delete_a_view),
    Step("record", "record --all --reason Shorter --json", r"CHG-", before=_edit_skill),
    Step("install", "install claude-code", r"\.mcp\.json"),
    # It deletes the caches, which hold the text too, so the next command pays for them.
    Step(
        "redact",
        "redact $lesson --text Zed --reason 'A name' --json",
        r'"record": "$lesson"',
        needs="memory --save",
    ),
    Step("check, no cache", "check --json", r'"skills": \d+,\s*"findings"', ALL, before=_drop_cache),
    Step("init --light", "init --light", r"governing [\d,]+ skills", SKILLS, before=_ungovern),
    Step("init", "init", r"Now governing [\d,]+ skills", SKILLS, before=_ungovern),
]

STEPS = [*_PROPOSALS, *_EXPERIMENTS, *_SUITES, *_WIDGETS, *_PROCESSES, *TOOL_STEPS, *_UPKEEP]
