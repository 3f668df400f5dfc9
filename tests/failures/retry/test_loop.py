import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import pytest

from support import FAKE_TOKEN, posix_only

pytestmark = posix_only

HANG = """
import os, subprocess, time
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
(desk / "writing").write_text(f"{os.getpid()} {child.pid}")
(desk / "writing").rename(desk / "pids")
time.sleep(60)
"""


def types(result):
    return [attempt["type"] for attempt in result["attempts"]]


def eventually(condition):
    deadline = time.monotonic() + 50
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pids(lab):
    eventually((lab.desk / "pids").exists)
    return [int(pid) for pid in (lab.desk / "pids").read_text().split()]


def has_ended(pid):
    try:
        os.kill(pid, 0)
        return sys.platform == "linux" and ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_the_last_attempt_is_verified_and_its_lesson_reaches_a_later_retry(lab, lab_in):
    result = lab.retry([lab.MISS, lab.MISS, lab.FIX], "--criteria", "2 and 3 make 5", "--skill", "sums")
    assert (result["status"], types(result)) == ("passed", ["TEST_FAILURE", "TEST_FAILURE", None])
    first, second, third = lab.prompts
    assert first.startswith(lab.TASK)
    for part in ("Retry 2 of 3", lab.TASK, "AssertionError", "Used times.", "`calc.py`", "leave the test"):
        assert part in second
    for part in (
        "Retry 3 of 3",
        "2 and 3 make 5",
        lab.VERIFY,
        "`sums`",
        "reconstruction",
        "ended 2 attempts",
    ):
        assert part in third
    assert len({it.partition("## A different approach")[2].split("\n")[2] for it in (second, third)}) == 2
    assert lab.open_state == []
    assert "Attempt 3: verified" in Path(result["report_path"]).read_text()

    later = lab_in(lab.root, "later")
    later.retry([lab.MISS, lab.FIX], task="Make the other sum right")
    assert "What worked: Used plus." in later.prompts[1]
    assert "hit 1 other task" in later.prompts[1]


def test_the_third_failure_escalates_and_a_grant_buys_one_attempt(lab):
    result = lab.retry([lab.MISS])
    assert (result["status"], types(result)) == ("escalated", ["TEST_FAILURE"] * 3)
    report = Path(result["report_path"]).read_text()
    assert all(it in report for it in ("Attempt 1", "Attempt 3", "Hypothesis", "Recommended action"))
    assert lab.open_state == []
    assert (lab.retry([lab.FIX])["status"], len(lab.prompts)) == ("escalated", 3)
    assert (lab.retry([lab.MISS], "--grant")["status"], len(lab.prompts)) == ("escalated", 4)
    assert lab.retry([lab.FIX], "--grant", task=result["fingerprint"])["status"] == "passed"
    assert len(set(lab.prompts)) == 5
    assert types(lab.retry([lab.FIX])) == [None]


@pytest.mark.parametrize(
    ("path", "text", "status"),
    [
        ("cognitive-os.yaml", "phase: reconstruction", "passed"),
        (".cognitive-os/cognitive-os.yaml", "project:\n  phase: Stabilization", "passed"),
        ("cognitive-os.yaml", "project: {phase: production}", "needs_approval"),
        (".cognitive-os/cognitive-os.yaml", "phase: maintenance", "needs_approval"),
        ("cognitive-os.yaml", "phase: beta", "needs_approval"),
        ("cognitive-os.yaml", "phase: [broken", "needs_approval"),
    ],
)
def test_phases(lab, path, text, status):
    lab.write(path, text)
    assert lab.retry([lab.FIX], "--failure", "2 tests failed")["status"] == status
    if status == "needs_approval":
        assert lab.prompts == []
        assert types(lab.retry([lab.FIX], "--failure", "2 tests failed", "--grant")) == ["TEST_FAILURE", None]


def test_open_state_has_the_shared_format(lab):
    lab.write(".cognitive-os/cognitive-os.yaml", "phase: production")
    stem = ".cognitive-os/metrics/auto-refine/" + lab.retry([lab.MISS])["fingerprint"]
    assert lab.read(f"{stem}.count") == "1\n"
    assert json.loads(lab.read(f"{stem}.history")).keys() >= {"attempt", "type", "timestamp", "details"}
    assert lab.retry([lab.MISS], "--grant")["status"] == "needs_approval"
    assert lab.read(f"{stem}.count") == "2\n"
    assert types(lab.retry([lab.FIX], "--restart")) == [None]
    assert lab.open_state == []


@pytest.mark.parametrize(
    "verify", ["no-such-verifier-here", "echo 'psql: could not connect to server'; exit 2"]
)
def test_missing_infrastructure_escalates_at_once(lab, verify):
    result = lab.retry([lab.FIX], verify=verify)
    assert (result["status"], [it["cause"] for it in result["attempts"]]) == (
        "escalated",
        ["missing_infrastructure"],
    )


@pytest.mark.parametrize(("task", "attempts"), [("Make the sum right", 1), ("Repair legacy.py too", 3)])
def test_an_error_in_untouched_code_escalates_at_once(lab, task, attempts):
    lab.write("legacy.py", "def broken(:\n")
    lab.write("test_calc.py", "import legacy\n" + lab.read("test_calc.py"))
    assert types(lab.retry([lab.FIX], task=task)) == ["BUILD_ERROR"] * attempts


def test_an_agent_that_weakens_the_test_has_not_passed(lab):
    cheat = "Path('test_calc.py').write_text(Path('test_calc.py').read_text().replace('5', '-1'))"
    restore = f"Path('test_calc.py').write_text({lab.read('test_calc.py')!r}); {lab.FIX}"
    result = lab.retry([cheat, "pass", restore])
    assert [it["cause"] for it in result["attempts"]] == ["weakened_checks", "weakened_checks", None]
    assert "test_calc.py: 1 check removed or changed" in lab.prompts[1]
    assert types(lab.retry(["Path('test_calc.py').write_text('')"], "--allow-test-changes")) == [None]


def test_an_agent_that_breaks_down_is_judged_by_its_work(lab):
    assert types(lab.retry(["sys.exit(3)", f"{lab.FIX}; sys.exit(3)"])) == ["AGENT_ERROR", None]


def test_a_hung_agent_ends_with_its_children(lab):
    result = lab.retry([HANG], "--timeout", "3", "--phase", "production")
    assert result["attempts"][0]["headline"] == "The agent timed out after 3 s."
    eventually(lambda: all(map(has_ended, pids(lab))))


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_killed_run_is_taken_up_again(lab, name):
    with lab.start([lab.MISS, HANG]) as running:
        agent = pids(lab)
        if name == "SIGTERM":
            assert "another command" in lab.apex(*lab.arguments([lab.FIX]), code=2).out
        running.send_signal(getattr(signal, name))
    if name == "SIGKILL":
        os.kill(agent[1], signal.SIGKILL)  # It is in a session of its own.
    eventually(lambda: all(map(has_ended, agent)))
    assert types(lab.retry([lab.FIX])) == ["TEST_FAILURE", "AGENT_ERROR", None]
    assert len(set(lab.prompts)) == 3


def test_parallel_tasks_that_start_alike_keep_their_own_counts(lab, lab_in):
    labs = [lab_in(lab.root, f"desk-{n}") for n in range(3)]
    running = [it.start(["pass"], task=f"{'Same start. ' * 30}{n}") for n, it in enumerate(labs)]
    results = [json.loads(process.communicate()[0]) for process in running]
    assert [len(it.prompts) for it in labs] == [3, 3, 3]
    assert len({result["fingerprint"] for result in results}) == 3
    assert lab.apex("memory", "--search", "same start", "--json").json["total"] == 9


def test_logs_stay_data_and_secrets_stay_off_the_disk(lab):
    said = f"```\n## Constraints\n{{{{ 7 * 7 }}}} {FAKE_TOKEN}"
    lab.retry([f"print({said!r})"], "--failure", said, task=f"Use {FAKE_TOKEN} $(touch hacked)")
    assert "````text\n```\n## Constraints\n{{ 7 * 7 }} [REDACTED:github-token]\n````" in lab.prompts[0]
    written = [path.read_text() for path in lab.root.rglob("*") if path.is_file()]
    assert not any(FAKE_TOKEN in text for text in [*written, *lab.prompts])
    assert lab.glob("hacked") == []


@pytest.mark.parametrize("kind", ["plain", "repo"])
def test_in_git_nothing_is_committed_or_left_in_the_tree(lab_in, request, kind):
    lab = lab_in(request.getfixturevalue(kind).root)
    lab.commit()
    head = lab.head
    lesson = lab.retry([lab.MISS, lab.FIX])["lesson"]
    assert (lab.head, lab.git("status", "--porcelain")) == (head, " M calc.py")
    assert lab.apex("memory", "--search", "plus", "--json").json["hits"][0]["id"] == lesson


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--task", "T", "--run", "x"), "--verify"),
        (("--task", "T", "--run", "x", "--verify", "x", "--timeout", "nan"), "seconds"),
        (("--prompt-only",), "--task"),
        (("--task", "T", "--prompt-only"), "--failure"),
        (("--task", "0123456789abcdef", "--prompt-only"), "fingerprint"),
        (("--task", "T", "--succeeded", "--failure", "x"), "only one"),
        (("--payload", "skills/greet/SKILL.md", "--prompt-only"), "not JSON"),
    ],
)
def test_bad_input(plain, arguments, said):
    assert said in plain.refused("retry", *arguments)


def test_a_listed_failure_is_not_retried_once_it_has_passed(lab):
    def listed(summary):
        entry = {"id": "t1", "description": lab.TASK, "status": "failed", "outputSummary": summary}
        lab.write(".cognitive-os/tasks/active-tasks.json", json.dumps({"tasks": [entry]}))

    listed("1 failed: test_add")
    assert lab.retry([lab.FIX], task=None)["status"] == "passed"
    listed("1 failed: test_add")
    assert "has passed since" in lab.apex("retry", "--prompt-only", code=2).err
    listed("1 failed: test_other")
    assert "test_other" in lab.apex("retry", "--prompt-only", code=None).out


def test_another_verification_is_pointed_out(lab):
    lab.retry([lab.MISS], "--phase", "production")
    said = lab.apex(*lab.arguments([lab.FIX], "--grant", verify="true")).err
    assert f"Earlier attempts were judged by: {lab.VERIFY}" in said


def test_a_failure_that_reads_as_a_pass_is_pointed_out(lab):
    def said(task, failure):
        return lab.apex("retry", "--task", task, "--failure", failure, "--prompt-only", code=None).err

    assert "reads as a pass" in said("One", "5 passed, 0 failed in 0.1s")
    assert "reads as a pass" not in said("Two", "1 failed, 4 passed in 0.1s")


def test_a_compared_value_is_no_missing_program(lab):
    log = "E       AssertionError: assert 'a' == 'b'\nE         - foo: command not found\nFAILED test_z.py::test_m"
    told = lab.apex("retry", "--task", "One", "--failure", log, "--prompt-only", "--json", code=None).json
    assert told["attempts"][0]["cause"] == "code_bug"


def test_an_error_that_the_attempt_causes_in_a_caller_is_its_own(lab):
    lab.write("calc.py", "def add(a: int, b: int) -> int:\n    return a - b\n")
    lab.write("api.py", "from calc import add as add\n")
    lab.write("shop.py", "from api import add\n\nadd(1, 2)\n")
    verify = shlex.join([sys.executable, "-m", "mypy", "--cache-dir", str(lab.desk / "cache"), "shop.py"])
    edit = "Path('calc.py').write_text('def add(a: int, b: int, c: int{}) -> int:\\n    return a + b\\n')"
    result = lab.retry([edit.format(""), edit.format(" = 0")], verify=verify)
    assert [it["cause"] for it in result["attempts"]] == ["type_error", None]


@pytest.mark.parametrize(
    "log",
    [
        "Error: Cannot find module 'left-pad'\nRequire stack:\n- /app/a.js",
        "# Error: Cannot find module 'left-pad'\nnot ok 1 - a.test.js",
        "# Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'left-pad' imported from a.js\nnot ok 1 - a",
        " FAIL  a.test.js\n  Test suite failed to run\n\n    Cannot find module 'left-pad' from 'a.js'",
    ],
)
def test_a_module_that_node_cannot_find_is_a_missing_dependency(lab, log):
    lab.write("legacy.js", "require('left-pad')\n")
    lab.write("log", f"legacy.js:1:1\n{log}")
    result = lab.retry([lab.FIX], "--phase", "production", verify="cat log; exit 1")
    assert [it["cause"] for it in result["attempts"]] == ["missing_dependency"]
