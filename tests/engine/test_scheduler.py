import pickle
import signal
import subprocess
import sys
import threading
import time

import pytest

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine import run as engine
from apex_refinery.engine.scheduler.budget import Spend
from apex_refinery.engine.scheduler.history import read_run, read_transcripts
from apex_refinery.engine.scheduler.journal import request_stop
from stand_in import Raw, completion

RUN_IT = """
import pickle, signal, sys
from apex_refinery.engine import run as engine
signal.signal(signal.SIGINT, signal.default_int_handler)
engine.run(*pickle.load(sys.stdin.buffer))
"""


def test_every_round_is_its_own_request_and_variants_are_interleaved(lab):
    progress = []
    engine.run(lab.prepare(4, rounds=5, concurrency=1), lab.folder, on_progress=progress.append)
    sent = lab.server.requests
    assert [step.done for step in progress] == list(range(1, 41))
    assert len(sent) == 40
    assert all(
        a.prompt == b.prompt and a.system != b.system for a, b in zip(sent[::2], sent[1::2], strict=True)
    )
    assert len({request.system for request in sent[::2]}) == 2


def test_concurrency_is_reached_and_never_passed(lab):
    together = threading.Barrier(3, timeout=20)
    lab.server.answer = lambda request: str(together.wait())
    assert {trial.status for trial in lab.run(6, concurrency=3).trials} == {"failed"}
    assert lab.server.most_at_once == 3


def test_the_trial_budget_counts_work_in_flight_and_earlier_sessions(lab):
    for _ in range(2):
        run = lab.run(8, concurrency=16, budget={"max_trials": 5})
        assert (run.ending.state, len(run.trials), len(lab.server.requests)) == ("out_of_budget", 5, 5)
    assert run.verdict().winner is None
    run = lab.run(8, budget={"max_trials": 16})
    assert (run.ending.state, run.verdict().winner, len(lab.server.requests)) == ("finished", "B", 16)


@pytest.mark.parametrize("budget", [{"max_tokens": 3000}, {"max_cost": 0.003}])
def test_tokens_and_money_are_hard_bounds(lab, budget):
    lab.server.delay = 0.01
    lab.server.answer = lambda request: completion(request, "x", tokens=(20, request.body["max_tokens"]))
    runner = lab.model(max_tokens=200, prices={"small": {"input": 1, "output": 1}})
    for _ in range(2):
        run = lab.run(20, runner=runner, concurrency=16, budget=budget)
        assert run.ending.state == "out_of_budget"
        assert 2500 < 220 * len(lab.server.requests) == run.spend.total.tokens <= 3000


def test_several_runs_can_share_a_budget(lab):
    run = engine.run(lab.prepare(4, budget={"max_trials": 10}), lab.folder, spent_elsewhere=Spend(trials=7))
    assert len(run.trials) == 3


def test_a_finished_run_is_returned_and_cannot_grow(lab):
    assert lab.run(2) == lab.run(2, concurrency=9)
    assert len(lab.server.requests) == 4
    with pytest.raises(Refusal, match="rounds"):
        lab.run(2, rounds=5)


def test_a_hopeless_run_gives_up(lab):
    lab.server.answer = lambda request: Raw(400, "no") if len(lab.server.requests) % 4 else "fix: it"
    run = lab.run(20, rounds=10, concurrency=1)
    assert (run.verdict().verdict, run.ending.state) == ("invalid", "finished")
    assert 100 < sum(trial.status == "error" for trial in run.trials) < 110


def test_the_record_is_capped_and_the_transcript_is_whole(lab):
    lab.server.answer = lambda request: "long \ud83d " * 1000
    assert len(lab.run().trials[0].output) == 2000
    assert [len(each["output"]) for each in read_transcripts(lab.folder)] == [7000, 7000]


def test_damage_inside_the_log_is_reported(lab):
    lab.run()
    log = lab.folder / "log.jsonl"
    log.write_text(log.read_text().replace('{"trial"', "{trial", 1))
    with pytest.raises(ApexError, match="damaged"):
        read_run(lab.folder)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("how", ["stop", "interrupt", "kill"])
def test_finished_trials_survive_and_a_rerun_resumes(lab, how):
    if how == "interrupt" and sys.platform == "win32":
        pytest.skip("Windows cannot send SIGINT to one process")
    gate, ordinary = threading.Semaphore(6), lab.server.answer
    lab.server.answer = lambda request: gate.acquire(timeout=60) and ordinary(request)
    experiment = lab.prepare(20, concurrency=2, budget={"max_trials": 40})
    with subprocess.Popen([sys.executable, "-c", RUN_IT], stdin=subprocess.PIPE) as child:
        child.stdin.write(pickle.dumps((experiment, lab.folder)))
        child.stdin.close()
        wait_until(lambda: len(lab.server.requests) == 8)
        assert read_run(lab.folder).ending.state == "running"
        with pytest.raises(Refusal, match="already going"):
            engine.run(experiment, lab.folder)
        interrupt = lambda: child.send_signal(signal.SIGINT)  # noqa: E731
        {"stop": lambda: request_stop(lab.folder), "interrupt": interrupt, "kill": child.kill}[how]()
    gate.release(100)
    with open(lab.folder / "log.jsonl", "a") as log:
        log.write('{"trial": {"varia')
    before = read_run(lab.folder)
    assert (before.ending.state, len(before.trials)) == ("stopped" if how == "stop" else "interrupted", 6)
    after = engine.run(experiment, lab.folder)
    assert (after.verdict().verdict, len(after.trials), len(lab.server.requests)) == ("better", 40, 42)
    assert after.spend.total.calls_at_ceiling == 2
    assert after.spend.total.tokens > 40 * 15 + 2 * 4096


def test_a_caller_may_choose_each_batch_from_the_trials_so_far(lab):
    def again_where_it_failed(done):
        first = [("A", "c0", 1), ("B", "c0", 1)]
        return first + [(it.variant, it.case, 7) for it in done.values() if it.status == "failed"]

    run = engine.run(lab.prepare(3, budget={"max_trials": 2}), lab.folder, next_batch=again_where_it_failed)
    assert (run.ending.state, len(run.trials)) == ("out_of_budget", 2)
    run = engine.run(lab.prepare(3), lab.folder, next_batch=again_where_it_failed)
    assert run.ending.state == "finished"
    assert [it.key for it in run.trials] == [("A", "c0", 1), ("A", "c0", 7), ("B", "c0", 1)]
