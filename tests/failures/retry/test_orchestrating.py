import json
import sys
from datetime import UTC, datetime

import pytest

from apex_refinery.failures.memory.local import LocalMemory, notes_of
from apex_refinery.failures.retry.hook import answer_sub_agent
from apex_refinery.failures.retry.operations import RetryRequest, step
from apex_refinery.failures.retry.state import RetryTask
from support import posix_only

FAILED = "FAILED test_calc.py::test_add - assert -1 == 5"
# Its arguments and its output follow Engram's source.
ENGRAM = """
import json, pathlib, sys
here = pathlib.Path(__file__)
if sys.argv[1] == "save":
    here.with_name("saved").write_text(json.dumps(sys.argv[2:]))
else:
    sys.stdout.buffer.write(here.with_name("found").read_bytes())
"""


def payload(response, prompt="Fix the sum, as skills/sums/SKILL.md says", **more):
    return {"tool_name": "Agent", "tool_input": {"prompt": prompt}, "tool_response": response, **more}


def next_prompt(lab, *arguments, **options):
    return lab.apex("retry", "--prompt-only", "--json", *arguments, **options).json


def active_tasks(lab, *tasks):
    lab.write(".cognitive-os/tasks/active-tasks.json", json.dumps({"version": 1, "tasks": tasks}))


@pytest.mark.parametrize("keeps_the_mark", [True, False])
def test_a_hook_keeps_the_count_through_its_own_prompts(lab, keeps_the_mark):
    def relaunch(answer, response):
        prompt = answer[answer.index("[apex-retry" if keeps_the_mark else "# Retry") :]
        return answer_sub_agent(lab.root, payload(response, prompt))

    second = answer_sub_agent(lab.root, payload(FAILED))
    assert second.startswith("ORCHESTRATOR ACTION REQUIRED")
    assert "The skill in use was `sums`" in second
    third = relaunch(second, {"status": "completed", "content": [{"type": "text", "text": FAILED}]})
    assert ("Retry 3 of 3" in third, third.count("## The original task")) == (True, 1)
    for answer in (relaunch(third, {"result": FAILED}), answer_sub_agent(lab.root, payload(FAILED))):
        assert ("ESCALATION" in answer, "ACTION REQUIRED" in answer, "Attempt 4" in answer) == (
            True,
            False,
            False,
        )
    granted = next_prompt(lab, "--grant")["prompt"]
    assert relaunch(granted, "Swapped the sign. 1 passed") is None
    assert "Swapped the sign" in notes_of(LocalMemory.of(lab.root))[-1].notes["Learned"]
    assert lab.open_state == []


@pytest.mark.parametrize(
    "given",
    [
        *(None, "text", [], {"tool_name": ["Agent"]}, {"tool_name": "Agent", "tool_input": 3}),
        payload("5 passed, 0 failed. Added failover."),
        payload({"content": 7, "prompt": FAILED}),
        payload({"status": "async_launched"}),
        payload(FAILED, tool_name="Bash"),
        payload(None, error="Interrupted", is_interrupt=True),
        payload(FAILED, tool_input={"prompt": "Which tests fail?", "subagent_type": "Explore"}),
    ],
)
def test_a_hook_is_silent_where_nothing_failed(tmp_path, given):
    assert answer_sub_agent(tmp_path, given) is None
    assert list(tmp_path.iterdir()) == []


def test_a_hook_waits_for_a_person_in_production(lab):
    lab.write("cognitive-os.yaml", "phase: production")
    answer = answer_sub_agent(lab.root, payload(None, error="The agent crashed"))
    assert ("APPROVAL NEEDED" in answer, "AGENT_ERROR" in answer, "ACTION REQUIRED" in answer) == (
        True,
        True,
        False,
    )


def test_a_step_runs_nothing_and_does_not_believe_weakened_tests(lab):
    def report(**given):
        return step(lab.root, RetryRequest(RetryTask("Fix it", verify="touch ran"), **given), pytest.fail)

    first, test = report(failure=FAILED), lab.read("test_calc.py")
    assert (first.status, report().prompt) == ("retry", first.prompt)
    lab.remove("test_calc.py")
    assert "Restore the tests" in report(succeeded=True).prompt
    lab.write("test_calc.py", test)
    assert report(succeeded=True, tried="Used plus").lesson
    assert lab.glob("ran") == []


def test_the_sources_in_their_order(lab_in, repo):
    lab = lab_in(repo.root)

    def first(*arguments, **options):
        given = ("--task", "Greet the customer", "--failure", "Told by the user", *arguments)
        attempt = next_prompt(lab, *given, **options)["attempts"][0]
        assert attempt["details"].endswith("Told by the user")
        lab.remove(".git/apex/retry")
        for path in lab.root.glob(".cognitive-os/metrics/auto-refine/*"):
            path.unlink()
        return attempt["source"]

    assert first() == "user"
    lab.remove(".git/apex/memory")
    lab.apex("improve-skill", "greet", "--failure", "Did not greet the customer", "--mistake-only")
    assert first() == "memory"
    active_tasks(
        lab, {"id": "t1", "description": "Greet the customer", "status": "failed", "outputSummary": FAILED}
    )
    assert first() == "active-tasks"
    assert first("--payload", "-", stdin=json.dumps(payload("The build failed."))) == "hook"


def test_a_failed_active_task_needs_no_other_input(lab):
    failed = {
        "id": 1,
        "description": "Port it",
        "status": "failed",
        "outputSummary": FAILED,
        "checkCommand": "make",
    }
    active_tasks(lab, failed, {"id": 2, "description": "Other", "status": "completed"}, "junk")
    prompt = next_prompt(lab)["prompt"]
    assert all(part in prompt for part in ("Port it", FAILED, "`make`"))
    assert next_prompt(lab, "--task", "1")["prompt"] == prompt


def test_a_governed_repository_sets_its_phase_and_edits_the_prompt(repo):
    template, given = "14_templates/retry/prompt.txt.j2", ("--task", "T", "--failure", FAILED)
    repo.append("apex.yaml", "phase: stabilization\n")
    repo.write(template, "{{ no_such_value }}")
    assert template in next_prompt(repo, *given, code=2)["error"]
    repo.write(template, "Again in {{ phase }}, {{ number }}: {{ task }}")
    assert next_prompt(repo, *given)["prompt"].endswith("]\nAgain in stabilization, 2: T\n")


@posix_only
def test_engram_supplies_a_failure_and_gets_the_lesson(lab, tmp_path, monkeypatch):
    (tmp_path / "engram").write_text(f"#!{sys.executable} -S\n{ENGRAM}")
    (tmp_path / "engram").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    entry = "[{0}] #{0} (bugfix) — {1}\n    {2}\n    {3:%Y-%m-%d} 09:00:00 | project: p | scope: project\n\n"
    now = datetime.now(UTC)
    entries = [(1, "Auto-refined: sums", "Lint failed", now), (2, "Old", "Lint failed", now.replace(2020))]
    found = "".join(entry.format(*it) for it in [*entries, (3, "Sums", "The build failed", now)])
    (tmp_path / "found").write_text(f"Found 3 memories:\n\n{found}", "utf-8")
    first = lab.retry([lab.FIX])["attempts"][0]
    assert (first["source"], first["type"]) == ("engram", "BUILD_ERROR")
    title, content, *flags = json.loads((tmp_path / "saved").read_text())
    assert (title, flags) == (
        f"Auto-refined: {lab.TASK}",
        ["--type", "bugfix", "--topic", "auto-refine/calc"],
    )
    assert all(f"**{label}**: " in content for label in ("What", "Why", "Where", "Learned"))

    (tmp_path / "engram").write_text("#!/bin/sh\nexit 1\n")
    assert lab.retry([lab.MISS, lab.FIX], task="Another")["status"] == "passed"


def test_a_damaged_summary_does_not_restart_the_count(lab):
    step = ("retry", "--task", lab.TASK, "--prompt-only", "--failure")
    lab.apex(*step, "2 tests failed")
    for path in lab.root.glob(".apex/retry/*.json"):
        path.write_text("{")
    assert "Retry 3 of 3" in lab.apex(*step, "3 tests failed").out
