"""Runs on a real cluster. The tests share it, and are ordered so that few workers need starting."""

import json
import logging
import threading
from itertools import count

import pytest
import yaml

from apex_refinery.engine.sandbox.policy import probe
from apex_refinery.engine.scheduler.history import read_run
from engine.cluster.loopback import KEY, is_caught_mid_trial, is_connected, wait_for
from stand_in import follows_the_directive

pytestmark = pytest.mark.xdist_group("cluster")
needs_sandbox = pytest.mark.skipif(probe().sandbox == "none", reason="there is no sandbox here")

HARNESS = """
import json, sys, time
from wording import answer
time.sleep(0.15)
request = json.load(sys.stdin)
print(json.dumps({"output": answer(request), "usage": {"input_tokens": 3, "output_tokens": 4}}))
"""
WORDING = """
def answer(request):
    obeys = "fix: " in request["instructions"] and not request["prompt"].endswith("3")
    return "fix: it" if obeys or request["prompt"].endswith("0") else "Fixed it"
"""


@pytest.fixture
def impatient():
    import dask.config
    import distributed  # noqa: F401  (Defaults that it added inside the block would be dropped after it.)

    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        yield


def harness(lab):
    lab.repo.write("lab/tools/harness.py", HARNESS)
    lab.repo.write("lab/tools/wording.py", WORDING)
    command = ["{python}", "tools/harness.py", "tools/wording.py"]
    return {"kind": "command", "command": command, "deterministic": True, "max_tokens_per_trial": 100}


def folder_of(lab, id="*"):
    return next((lab.repo.root / ".git/apex/runs").glob(id), None)


def logged(lab, kind):
    logs = (lab.repo.root / ".git/apex/runs").glob("*/log.jsonl")
    lines = [line for log in logs for line in log.read_text().splitlines(True) if line.endswith("\n")]
    return [entry for entry in map(json.loads, lines) if kind in entry]


def record_of(lab, result):
    return lab.repo.load(result["path"])


def refused(lab, dask, code=2, **changes):
    said = lab.repo.refused(
        "experiment", "run", lab.file(**changes), "--yes", "--scheduler", dask.address, code=code
    )
    assert not logged(lab, "start")
    return said


def kill_with_calls_in_flight(lab, dask, workers, calls):
    """The first calls are answered only once the workers are dead."""
    numbers, killed = count(1), threading.Event()

    def answer(request):
        if next(numbers) == calls:
            for worker in workers:
                dask.kill(worker)
            killed.set()
        killed.wait(60)
        return follows_the_directive(request)

    lab.server.answer = answer


def test_a_cluster_with_no_workers_is_an_error(lab, dask, impatient):
    assert "has had no workers for 2 seconds" in refused(lab, dask.keep(0))


def test_keys_come_from_the_workers_and_are_stored_nowhere(lab, dask, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "the-key-of-this-machine")
    lab.server.answer = lambda request: f"fix: {request.headers['authorization'].split()[1]}"
    runner = lab.runner | {"api_key_env": "MODEL_KEY"}
    result = lab.run("--scheduler", dask.keep(2).address, "--keep-transcripts", runner=runner, code=1)
    assert {it.headers["authorization"] for it in lab.server.requests} == {f"Bearer {KEY}"}
    assert {it["output"] for it in record_of(lab, result)["trials"]} == {"fix: [REDACTED:key]"}
    stored = [path.read_bytes() for path in lab.repo.root.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in stored)
    assert KEY not in dask.logs()


def test_a_key_that_only_this_machine_has_is_not_sent(lab, dask, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "the-key-of-this-machine")
    said = refused(lab, dask.keep(2), runner=lab.runner | {"api_key_env": "OTHER_KEY"})
    assert "On the worker tcp://127.0.0.1:" in said and "OTHER_KEY is not set" in said


def test_budget_and_concurrency_are_global_and_a_run_resumes_anywhere(lab, dask):
    lab.server.delay, flags = 0.1, ("--scheduler", dask.keep(2).address, "--concurrency", "3")
    first = lab.run(*flags, "--max-trials", "7", code=1)
    assert (first["state"], len(lab.server.requests), lab.server.most_at_once) == ("out_of_budget", 7, 3)
    ceiling = max(it["charge"][0] for it in logged(lab, "hold"))
    second = lab.run(
        *flags, "--max-trials", "16", "--max-tokens", 7 * 15 + ceiling, source=first["id"], code=1
    )
    assert "max_tokens" in second["reason"] and 7 < len(lab.server.requests) < 16
    result = lab.run("--max-tokens", "100000", source=first["id"])
    assert (result["winner"], len(lab.server.requests)) == ("B", 16)


def test_a_run_on_workers_stops_early_too(lab, dask):
    result = lab.run("--scheduler", dask.keep(2).address, rounds=5, stopping="early")
    assert (result["winner"], result["trials"], len(lab.server.requests)) == ("B", 16, 16)


def test_the_judge_and_its_controls_run_on_workers(lab, dask):
    def answer(request):
        if "You grade" not in request.system:
            return follows_the_directive(request)
        shown = request.prompt.split("<answer-")[1].split("</answer-")[0]
        return json.dumps({"rulings": [{"criterion": 1, "pass": "is 42" in shown or "fix: " in shown}]})

    lab.server.answer, check = answer, [{"type": "llm-rubric", "value": "It has a prefix."}]
    cases = [{"id": f"c{n}", "prompt": f"Bug {n}", "assert": check} for n in range(8)]
    lab.repo.write("lab/cases.yaml", yaml.safe_dump(cases))
    result = lab.run("--scheduler", dask.keep(2).address, judge=lab.runner | {"api_key_env": "MODEL_KEY"})
    assert (result["winner"], len(record_of(lab, result)["controls"])) == ("B", 3)
    assert read_run(folder_of(lab)).spend.by_role["judge"].tokens == (16 + 3) * 15


def test_a_detached_run_can_be_stopped_and_resumed(lab, dask):
    lab.server.delay, flags = 0.3, ("--scheduler", dask.keep(2).address)
    runner = lab.runner | {"api_key_env": "MODEL_KEY"}
    id = lab.run(*flags, "--detach", runner=runner, concurrency=1)["id"]
    wait_for(lambda: logged(lab, "trial"))
    lab.ask("stop", id)
    wait_for(lambda: read_run(folder_of(lab)).ending.state == "stopped")
    assert len(logged(lab, "trial")) < 16
    lab.server.delay = 0
    assert lab.run(*flags, "--concurrency", "4", source=id)["winner"] == "B"
    assert len(logged(lab, "trial")) == 16


@needs_sandbox
def test_with_a_worker_killed_the_verdict_and_counts_equal_the_local_runs(lab, dask):
    runner, victim = harness(lab), dask.keep(2).workers[0]

    def kill_mid_run():
        wait_for(lambda: len(logged(lab, "trial")) >= 4)
        wait_for(lambda: is_caught_mid_trial(victim))
        dask.kill(victim)

    lab.write_cases(12)
    killer = threading.Thread(target=kill_mid_run)
    killer.start()
    there = lab.run("--scheduler", dask.address, runner=runner, concurrency=6)
    killer.join()
    lost = len(logged(lab, "hold")) - 24
    here = lab.run(runner=runner, concurrency=6)
    assert lost > 0
    assert [there[it] for it in ("verdict", "winner")] == [here[it] for it in ("verdict", "winner")]
    trials = [[it | {"seconds": 0} for it in record_of(lab, run)["trials"]] for run in (there, here)]
    assert trials[0] == trials[1]
    for name, counts in {"A": [2, 10, 0], "B": [11, 1, 0]}.items():
        for result in (there, here):
            assert [result["variants"][name][it] for it in ("passed", "failed", "errors")] == counts
    assert record_of(lab, there)["side_effects"]["sandbox"] == probe().sandbox
    spend = read_run(folder_of(lab, there["id"])).spend
    assert spend.trials == 24 and spend.total.calls_at_ceiling > 0
    assert spend.total.tokens == 7 * (24 + lost) + (100 - 7) * spend.total.calls_at_ceiling


def test_a_lost_live_trial_is_reported_and_never_run_again(lab, dask):
    kill_with_calls_in_flight(lab, dask, dask.keep(2).workers[:1], calls=4)
    result = lab.run("--scheduler", dask.address, "--allow-live", side_effects="live", code=1)
    errors = [it["error"] for it in record_of(lab, result)["trials"] if it["status"] == "error"]
    assert len(errors) == 2 and all("side effects may have happened" in it for it in errors)
    assert len({(it.system, it.prompt) for it in lab.server.requests}) == len(lab.server.requests) == 16


def test_a_run_halts_without_workers_and_the_lost_calls_stay_charged(lab, dask, impatient):
    kill_with_calls_in_flight(lab, dask, list(dask.keep(1).workers), calls=4)
    status = lab.run("--scheduler", dask.address, code=1)
    assert status["state"] == "halted" and "no workers" in status["reason"]
    assert read_run(folder_of(lab)).spend.total.calls_at_ceiling == 4
    assert lab.run(source=status["id"])["winner"] == "B"
    assert (len(lab.server.requests), len(logged(lab, "trial"))) == (20, 16)


def test_a_trial_that_loses_three_workers_becomes_an_error(lab, dask):
    def kill_the_caller(request):
        dask.kill(next(it for it in dask.workers if is_connected(it, lab.server.port)))
        return ""

    dask.keep(3)
    lab.server.answer = kill_the_caller
    lab.run("--scheduler", dask.address, "--max-trials", "1", concurrency=1, code=1)
    assert [it["trial"]["error"] for it in logged(lab, "trial")] == ["its worker was lost 3 times"]
    assert read_run(folder_of(lab)).spend.total.calls_at_ceiling == len(lab.server.requests) == 3


def test_a_worker_without_a_sandbox_must_be_accepted_and_the_result_says_so(lab, dask):
    (worker,) = dask.keep(0).start_workers(1, PATH=str(dask.folder / "home"))
    assert "cannot be confined there" in refused(lab, dask, code=1, runner=harness(lab))
    result = lab.run("--scheduler", dask.address, "--accept-no-sandbox", runner=harness(lab))
    assert record_of(lab, result)["side_effects"]["sandbox"] == "none"
    assert not list(dask.folder.glob("home/**/no-sandbox-accepted"))
    dask.kill(worker)


def test_a_worker_with_another_version_is_refused(lab, dask, tmp_path):
    (tmp_path / "site/apex_refinery-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "site/apex_refinery-0.0.1.dist-info/METADATA").write_text(
        "Name: apex-refinery\nVersion: 0.0.1\n"
    )
    (worker,) = dask.keep(0).start_workers(1, PYTHONPATH=str(tmp_path / "site"))
    assert "has Apex 0.0.1, and this is Apex" in refused(lab, dask)
    dask.kill(worker)


@needs_sandbox
def test_a_worker_that_shares_the_disk_hides_the_repository(lab, dask):
    lab.write_cases(1)
    code = f"import os; print(os.path.exists({str(lab.repo.root / 'lab/cases.yaml')!r}))"
    runner = {"kind": "command", "command": ["{python}", "-c", code], "protocol": "text"}
    # In the other modes the temporary folder, where this repository lies, is hidden anyway.
    flags = ("--scheduler", dask.keep(1).address, "--allow-live")
    result = lab.run(*flags, runner=runner, side_effects="live", code=1)
    assert [it["output"] for it in record_of(lab, result)["trials"]] == ["False", "False"]


def test_a_run_halts_without_its_scheduler_and_logs_no_traceback(lab, own_dask, caplog, impatient):
    dask = own_dask.keep(1)
    lab.server.answer = lambda request: dask.scheduler.kill() or "fix: it"
    logger = logging.getLogger("distributed")
    logger.addHandler(caplog.handler)
    try:
        status = lab.run("--scheduler", dask.address, code=1)
    finally:
        logger.removeHandler(caplog.handler)
    assert status["state"] == "halted" and "no longer answers" in status["reason"]
    assert "Traceback" not in caplog.text
