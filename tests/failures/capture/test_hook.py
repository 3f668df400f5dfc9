import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from apex_refinery.cli.hook import sub_agents
from apex_refinery.common import checkout_link
from apex_refinery.failures.diagnosis import diagnose_reply
from failures.capture.talk import CORRECTION, Talk, inbox_of
from support import PROJECT, apex_in, posix_only

LOAD = {"hook_event_name": "PostToolUse", "tool_name": "Skill", "tool_input": {"skill": "greet"}}
ENDING = {"hook_event_name": "PostToolUse", "tool_name": "Agent", "tool_input": {"prompt": "Fix add()"}}


def hook(folder, talk=None, **payload):
    fields = {"cwd": str(folder), "transcript_path": talk and str(talk.path), **payload}
    result = apex_in(folder, "hook", stdin=json.dumps(fields))
    assert (result.code, result.err) == (0, "")
    return result.out and result.json["hookSpecificOutput"]["additionalContext"]


def prompt(text):
    return {"hook_event_name": "UserPromptSubmit", "prompt": text}


def ended(text):
    return ENDING | {"tool_response": {"status": "completed", "content": [{"type": "text", "text": text}]}}


@pytest.fixture
def talk(tmp_path):
    return Talk(tmp_path / "talk.jsonl")


def test_the_hook_and_a_later_capture_find_each_failure_once(repo, talk):
    head, error = repo.head, "Exit code 127\nbash: lookup: command not found"
    talk.using().call("Bash", command="lookup")
    hook(
        repo.root,
        talk,
        hook_event_name="PostToolUseFailure",
        tool_name="Bash",
        tool_use_id="call",
        tool_input={"command": "lookup"},
        error=error,
    )
    assert len(inbox_of(repo)) == 1
    hook(repo.root, talk.result(error).agent("Hey you."), **prompt(CORRECTION))
    assert [(it["skill"], it["kind"]) for it in inbox_of(repo)] == [
        ("greet", "tool_error"),
        ("greet", "correction"),
    ]
    said = repo.apex("capture", talk.user(CORRECTION).path, "--json").json
    assert (len(said["mistakes"]), said["added"]) == (2, 0)
    assert (repo.head, repo.git("status", "--porcelain")) == (head, "")


def test_other_peoples_skills_and_answers_to_questions_are_left_alone(repo, talk):
    hook(repo.root, talk.using("pdf").agent("Done."), **prompt(CORRECTION))
    hook(repo.root, talk.using().agent("Shall I send it?"), **prompt("No, I will send it."))
    assert inbox_of(repo) == []


def test_a_skills_memory_is_short_and_follows_the_records(repo, talk):
    repo.apex("capture", talk.corrected().path)
    assert hook(repo.root, **LOAD) == ""
    repo.apex("capture", "--inbox", "--yes")
    assert CORRECTION in hook(repo.root, **LOAD) == hook(repo.root, **prompt("/greet Ada"))
    assert hook(repo.root, **prompt("/farewell")) == ""
    for number in range(6):
        talk.corrected(f"You forgot step {number}.\n- Lesson: " + "long " * 200)
    repo.apex("capture", talk.path, "--yes")
    lines = hook(repo.root, **LOAD).split("\n")
    assert len(lines) == 6 and "step 5" in lines[1] and len("".join(lines)) < 1600


def test_it_works_from_a_linked_project_and_in_a_second_working_tree(repo, talk, tmp_path):
    repo.propose("Forgot the name")
    (project := tmp_path / "app").mkdir()
    assert hook(project, **LOAD) == ""
    Path(checkout_link.link_file()).parent.mkdir(parents=True)
    Path(checkout_link.link_file()).write_text(f"{repo.root}\n")
    assert "Forgot the name" in hook(project, **LOAD)
    hook(project, talk.using().agent("Hey."), **prompt(CORRECTION))
    assert len(inbox_of(repo)) == 1 and list(project.iterdir()) == []
    repo.git("worktree", "add", "-q", str(tmp_path / "second"))
    assert "Forgot the name" in hook(tmp_path / "second", **LOAD)


def test_a_failed_sub_agent_gets_retries_and_then_an_escalation(repo):
    def failure(number):
        return ended(f"FAILED tests/test_a.py::test_add - assert {number} == 9")

    assert hook(repo.root, **ended("All 3 tests pass, 0 failed.")) == ""
    first, second, third = (hook(repo.root, **failure(number)) for number in range(3))
    assert first.startswith("ORCHESTRATOR ACTION REQUIRED") and "Fix add()" in first and first != second
    assert "ORCHESTRATOR ACTION REQUIRED" not in third and "assert 2 == 9" in third


def test_a_success_in_the_background_closes_the_task(repo, talk):
    def notified(result):
        tags = f"<tool-use-id>call</tool-use-id><status>completed</status><result>{result}</result>"
        return hook(repo.root, talk, **prompt(f"<task-notification>{tags}</task-notification>"))

    talk.user("Delegate it.").call("Agent", prompt="Fix add()")
    assert "Fix add()" in notified("2 tests failed") and repo.glob(".git/apex/retry/*.count")
    assert notified("Done.") == "" and not repo.glob(".git/apex/retry/*.count")


def test_the_quick_look_passes_every_recorded_failure_on():
    logs = [
        it.read_text("utf-8") for it in (PROJECT / "tests/failures/retry/logs").rglob("*") if it.is_file()
    ]
    failures = [log for log in logs if diagnose_reply(log)]
    assert len(failures) > 10 and all(map(sub_agents.may_tell_of_failure, failures))


@pytest.mark.parametrize("event", ["Stop", "SubagentStop"])
def test_a_stop_gets_no_answer(repo, event):
    assert hook(repo.root, **ended("2 tests failed") | {"hook_event_name": event}) == ""


@pytest.mark.parametrize(
    "stdin", [b"", b"\xff\0", b"[]", b"[" * 99999, b'{"hook_event_name": 3, "cwd": "\\u0000"}'], ids=len
)
def test_no_input_breaks_it(repo, stdin):
    assert repo.apex("hook", stdin=stdin).out == ""
    assert repo.apex("hook", "--json", stdin=stdin).json == {}


@posix_only
def test_a_broken_repository_or_a_pipe_does_not_stop_the_agent(repo, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert hook(repo.root, transcript_path=str(tmp_path / "pipe"), **prompt(CORRECTION)) == ""
    repo.write("apex.yaml", "policy: [")
    result = repo.apex("hook", stdin=json.dumps(LOAD))
    assert result.out == "" and "apex.yaml" in result.err


@pytest.mark.parametrize(
    "payload",
    [
        prompt("Now add a column."),
        LOAD,
        ended("Done."),
        {"hook_event_name": "PostToolUseFailure", "error": "No"},
    ],
    ids=["prompt", "load", "sub-agent", "failure"],
)
def test_with_nothing_to_do_it_imports_next_to_nothing(repo, talk, payload):
    hook(repo.root, **LOAD)
    fields = json.dumps(payload | {"transcript_path": str(talk.user("Hi").path)})
    argv = [sys.executable, "-X", "importtime", "-m", "apex_refinery", "hook"]
    done = subprocess.run(argv, input=fields, cwd=repo.root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.partition("| site\n")[2].splitlines()}
    assert "apex_refinery.cli.hook.main" in imported and done.stdout == ""
    assert not imported & {"click", "typing", "pathlib", "subprocess", "yaml"}
