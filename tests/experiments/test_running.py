import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from apex_refinery.experiments import reports
from apex_refinery.repository.workspace import open_workspace
from stand_in import Raw, follows_the_directive
from support import FAKE_TOKEN, MEMORY, PACKETS, posix_only, skill_text

SKILL = "plugins/git/skills/commit-message"
EXPERIMENTS = "13_skills/skill_refinery/experiments"


def counts(result):
    return {name: (it["passed"], it["failed"], it["errors"]) for name, it in result["variants"].items()}


def test_a_result_is_a_record_that_a_fresh_clone_can_check(lab, tmp_path):
    skill = lab.repo.read(f"{SKILL}/SKILL.md")
    result = lab.run(variants={"B": {"append": lab.directive}, "placebo": {"append": "Be careful."}})
    assert (result["verdict"], result["winner"]) == ("better", "B")
    assert counts(result) == {"A": (0, 8, 0), "B": (8, 0, 0), "placebo": (0, 8, 0)}
    assert result["comparisons"]["placebo"]["verdict"] == "inconclusive"
    trials = lab.repo.load(result["path"])["trials"]
    assert [(it["score"], it["output"]) for it in trials] == [(0, "Fixed it")] * 8 + [(1, "fix: it")] * 8 + [
        (0, "Fixed it")
    ] * 8
    assert (lab.repo.read(f"{SKILL}/SKILL.md"), lab.repo.git("status", "--porcelain")) == (skill, "?? lab/")
    assert "Verdict: better (B)" in lab.repo.read(f"{MEMORY}/commit-message.md")
    clone = lab.repo.clone(tmp_path / "clone")
    assert clone.findings() == []
    assert clone.apex("experiment", "report", "--json").json == result
    assert "starts-with" not in json.dumps([request.body for request in lab.server.requests])


@pytest.mark.parametrize(
    ("old", "new"),
    [("verdict: inconclusive", "verdict: better"), ("winner: null", "winner: B"), ("passed: 0", "passed: 8")],
)
def test_check_recomputes_a_verdict_even_where_the_hashes_were_forged_too(lab, old, new):
    path = lab.run(code=1, variants={"B": {"append": "Be careful."}})["path"]

    def hash():
        return hashlib.sha256((lab.repo.root / path).read_bytes()).hexdigest()

    before = hash()
    lab.repo.replace(path, old, new)
    lab.repo.replace(lab.repo.glob(f"{PACKETS}/*experiment*")[0], before, hash())
    lab.repo.apex("sync")
    assert [lab.repo.rules(), lab.repo.rules()] == [{"evidence-verdict"}] * 2
    assert "cannot be trusted" in lab.repo.refused("experiment", "report", code=1)


def test_the_first_experiment_needs_no_file_and_aims_at_fixed(lab):
    proposal = lab.propose()
    assert "No runner is set" in lab.repo.refused("experiment", "run", proposal, "--yes")
    lab.set_default_runner()
    assert "apex cases add" in lab.repo.refused("experiment", "run", proposal, "--yes")
    lab.write_cases(1, f"{SKILL}/evals/cases.yaml")
    result = lab.run(source=proposal)
    assert (result["verdict"], counts(result)) == ("fixed", {"A": (0, 5, 0), "B": (5, 0, 0)})
    assert (
        result["variants"]["B"]["digest"]
        == lab.repo.load(f"13_skills/skill_refinery/improvement_proposals/{proposal}.yaml")["edit"]["digest"]
    )
    assert lab.repo.findings() == []


@pytest.mark.parametrize("way", ["added", "named", "written"])
def test_a_proposals_regression_test_becomes_its_case(lab, way):
    lab.set_default_runner()
    lab.write_cases(2, f"{SKILL}/evals/cases.yaml")
    written = "{id: own, prompt: Bug, assert: [{type: contains, value: 'fix: '}]}"
    proposal = lab.propose(
        "--regression-test", {"added": "It has the prefix", "named": "c1", "written": written}[way]
    )
    if way == "added":
        lab.repo.apex(
            "cases",
            "add",
            "commit-message",
            "--proposal",
            proposal,
            "--id",
            "own",
            "--prompt",
            "Bug",
            "--assert",
            "contains:fix: ",
        )
        proposal = lab.propose("--supersedes", proposal, "--root-cause", "Never told")
    plan = lab.ask("plan", proposal)
    assert (plan["target_cases"], plan["cases"]) == ((["c1"], 2) if way == "named" else (["own"], 3))
    assert lab.run(source=proposal)["verdict"] == "fixed"
    assert (
        lab.ask("plan", lab.repo.propose("Other", "--append", "x", target="commit-message")["id"])["cases"]
        == 2
    )


def test_a_skills_script_is_tested_in_one_round_in_or_out_of_a_sandbox(lab):
    lab.repo.write(f"{SKILL}/upper.py", "print(input())\n")
    lab.repo.write("lab/fixed/upper.py", "print(input().upper())\n")
    shutil.copy(lab.repo.root / SKILL / "SKILL.md", lab.repo.root / "lab/fixed")
    lab.repo.write(
        "lab/cases.yaml", "- {prompt: abc, role: regression, assert: [{type: contains, value: ABC}]}"
    )
    runner = {
        "kind": "command",
        "command": ["{python}", "upper.py"],
        "protocol": "text",
        "deterministic": True,
    }
    result = lab.run("--accept-no-sandbox", runner=runner, variants={"B": {"path": "fixed"}})
    assert result["verdict"] == "fixed"
    assert "takes lab/fixed for a new skill" in result["warnings"][0]
    shutil.move(lab.repo.root / "lab/fixed", lab.repo.root / EXPERIMENTS / "drafts/fixed")
    assert "drift-added" not in lab.repo.rules()
    assert "declared deterministic" in result["reasons"][0]
    assert lab.repo.read(f"{SKILL}/upper.py") == "print(input())\n"


def apex_process(lab, *arguments, **options):
    command = [sys.executable, "-m", "apex_refinery", "experiment", *arguments]
    return subprocess.Popen(
        command,
        cwd=lab.repo.root,
        text=True,
        **({"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL} | options),
    )


@posix_only
def test_no_sandbox_is_refused_until_accepted_once_and_the_result_says_so(lab, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    runner = {"kind": "command", "command": ["{python}", "-c", "print('fix: ')"], "protocol": "text"}
    lab.write_cases(1)

    def run(*flags):
        process = apex_process(
            lab,
            "run",
            lab.file(runner=runner),
            "--yes",
            "--json",
            *flags,
            env=os.environ | {"PATH": str(tmp_path / "bin")},
        )
        return json.loads(process.communicate()[0])

    assert "--accept-no-sandbox" in run()["remedy"]
    assert run("--accept-no-sandbox")["side_effects"]["sandbox"] == run()["side_effects"]["sandbox"] == "none"
    assert "NOT enforced" in lab.repo.apex("experiment", "report").out


def test_nothing_is_spent_without_consent(lab):
    assert "--yes" in lab.repo.refused("experiment", "run", lab.file())
    assert "--allow-live" in lab.repo.refused("experiment", "run", lab.file(side_effects="live"), "--yes")
    assert (lab.server.requests, lab.ask("list")["experiments"]) == ([], [])


@posix_only
@pytest.mark.parametrize(("answer", "requests"), [(b"n\n", 0), (b"y\n", 16)])
def test_at_a_terminal_it_asks(lab, answer, requests):
    ours, theirs = os.openpty()
    process = apex_process(lab, "run", lab.file(), stdin=theirs, stderr=theirs)
    os.write(ours, answer)
    process.communicate()
    assert b"16 trials" in os.read(ours, 65536)
    assert len(lab.server.requests) == requests


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@posix_only
@pytest.mark.parametrize("how", ["stop", "SIGINT", "SIGKILL"])
def test_an_interrupted_run_keeps_its_trials_and_resumes(lab, how):
    lab.server.answer = lambda request: (
        time.sleep(8 * (len(lab.server.requests) == 6)),
        follows_the_directive(request),
    )[1]
    process = apex_process(lab, "run", lab.file(concurrency=1), "--yes")
    wait_for(lambda: len(lab.server.requests) == 6)
    assert lab.ask("status")["state"] == "running"
    lab.ask("stop") if how == "stop" else process.send_signal(getattr(signal, how))
    process.communicate()
    status = lab.ask("status")
    assert status["state"] == ("stopped" if how == "stop" else "interrupted")
    assert (status["done"], status["verdict"], lab.repo.glob(f"{EXPERIMENTS}/EXP*")) == (5, None, [])
    assert "not finished" in lab.repo.refused("experiment", "report", code=1)
    result = lab.run(source=status["id"] if how == "stop" else None, concurrency=4)
    assert (result["id"], result["verdict"], len(lab.server.requests)) == (status["id"], "better", 17)


def test_a_run_that_is_filed_while_the_records_are_read_still_has_a_status(lab):
    with open_workspace(lab.repo.root, print) as workspace:
        assert not workspace.records.experiments
        id = lab.run()["id"]
        assert reports.status_of(workspace, reports.find_run(workspace, id)).state == "unfiled"
    assert lab.ask("status")["state"] == "finished"


def test_a_detached_run_goes_on_and_a_second_start_returns_it(lab):
    lab.server.delay = 0.3
    started = lab.run("--detach", "--idempotency-key", "k", concurrency=1)
    assert started["state"] == "running"
    assert lab.run("--idempotency-key", "k", concurrency=1)["id"] == started["id"]
    lab.server.delay = 0
    wait_for(lambda: lab.ask("status", started["id"])["state"] == "finished")
    assert (lab.run("--idempotency-key", "k")["verdict"], len(lab.server.requests)) == ("better", 16)


def test_a_detached_run_that_cannot_begin_says_why(lab):
    runner = lab.runner | {"api_key_env": "APEX_TEST_UNSET"}
    assert "APEX_TEST_UNSET" in lab.run("--detach", code=2, runner=runner)["error"]
    assert lab.ask("list")["experiments"] == []


def test_rounds_cannot_be_added_and_a_repeat_is_counted(lab):
    first = lab.run("--idempotency-key", "k")
    assert "cannot be added" in lab.repo.refused(
        "experiment", "run", first["id"], "--rounds", "5", "--yes", code=1
    )
    assert "other variants" in lab.run("--idempotency-key", "k", code=1, rounds=5)["error"]
    second = lab.run()
    assert (first["held_out_uses"], second["held_out_uses"]) == (1, 2)
    assert first["id"] in second["warnings"][0]
    lab.write_cases(9)
    assert lab.ask("plan", lab.file())["held_out"]["uses"] == 3


def test_a_budget_stops_the_run_without_a_verdict_and_can_be_raised(lab):
    stopped = lab.run(code=1, budget={"max_trials": 6})
    assert (stopped["state"], stopped["done"], stopped["verdict"], len(lab.server.requests)) == (
        "out_of_budget",
        6,
        None,
        6,
    )
    lab.repo.append(f"{SKILL}/SKILL.md", "Edited.\n")
    assert "other variants" in lab.run(source=stopped["id"], code=1)["error"]
    lab.repo.git("restore", SKILL)
    assert lab.run("--max-trials", "16", source=stopped["id"])["verdict"] == "better"


@posix_only
def test_a_result_that_cannot_be_committed_is_not_paid_for_twice(lab):
    lab.repo.hook("pre-commit", "exit 1")
    assert "trials are kept" in lab.run(code=2)["remedy"]
    lab.repo.remove(".git/hooks/pre-commit")
    assert (lab.run()["verdict"], len(lab.server.requests)) == ("better", 16)


def test_errors_are_kept_apart_and_make_the_run_invalid(lab):
    lab.server.answer = lambda request: Raw(500) if "fix: " not in request.system else "fix: it"
    result = lab.run(code=1)
    assert (result["verdict"], result["winner"], counts(result)["A"]) == ("invalid", None, (0, 0, 8))
    assert "8 times: " in lab.repo.apex("experiment", "report").out
    assert lab.repo.findings() == []


def test_keys_and_secrets_never_reach_disk_and_transcripts_only_on_request(lab, monkeypatch):
    monkeypatch.setenv("LAB_KEY", key := "an-ordinary-looking-value")
    lab.server.answer = lambda request: (
        f"\x1b[2J{request.headers['authorization']} {FAKE_TOKEN} {'x' * 3000} END"
    )
    runner = lab.runner | {"api_key_env": "LAB_KEY"}
    lab.run(code=1, runner=runner)
    assert lab.repo.git("grep", "-l", "xxx END", check=False).returncode == 1
    kept = lab.run("--keep-transcripts", code=1, runner=runner)
    assert lab.repo.git("grep", "-l", "xxx END") == kept["path"].replace(".yaml", ".jsonl")
    written = b"".join(path.read_bytes() for path in lab.repo.root.rglob("*") if path.is_file())
    assert key.encode() not in written
    assert FAKE_TOKEN.encode() not in written
    assert "\x1b" not in lab.repo.apex("experiment", "report", "--case", "c0").out
    assert lab.repo.findings() == []


def test_reverting_a_result_or_its_proposal(lab):
    proposal = lab.repo.propose("No prefix", "--append", lab.directive, target="commit-message")
    first = lab.run(variants={"B": {"proposal": proposal["id"]}})
    result_commit = lab.repo.git("rev-parse", "HEAD~")
    for commit, left in ((proposal["commit"], {"trace-reverted"}), (result_commit, set())):
        lab.repo.git("revert", "--no-edit", commit)
        lab.repo.apex("sync", "--commit")
        assert lab.repo.rules() == left
    assert lab.run()["id"] != first["id"]


@posix_only
def test_the_subject_gets_the_files_behind_its_links(lab):
    lab.repo.write("shared/text.md", skill_text("commit-message") + "Shared text.\n")
    lab.repo.write("shared/more/style.md", "Shared style.\n")
    lab.repo.remove(f"{SKILL}/SKILL.md")
    for name, target in (("SKILL.md", "text.md"), ("more", "more")):
        (lab.repo.root / SKILL / name).symlink_to(f"../../../../shared/{target}")
    lab.run(code=1, runner=lab.runner | {"include": ["more/*"]}, variants={"B": {"model": "large"}})
    assert all("Shared text." in it.system and "Shared style." in it.system for it in lab.server.requests)
    assert {it.body["model"] for it in lab.server.requests} == {"small", "large"}
