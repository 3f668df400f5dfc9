"""Runs of experiments and processes: in the foreground and the background, stopped, and resumed."""

import time

import yaml

from durability import faults
from durability.jobs.table import command, job, own_process, stepwise
from durability.promises import Spending
from stand_in import follows_the_directive


def states(repo):
    return lambda: [
        it["status"].split()[0] for it in repo.apex("experiment", "list", "--json").json["experiments"]
    ]


def calls_to(server):
    return Spending(lambda: len(server.requests))


def design(folder, server, cases="ab"):
    runner = {"kind": "openai", "base_url": server.url, "model": "small", "retries": 0}
    fields = {"subject": "greet", "hypothesis": "If told, it obeys.", "runner": runner, "rounds": 1}
    listed = [{"id": it, "prompt": it, "assert": [{"type": "contains", "value": "fix: "}]} for it in cases]
    (folder / "cases.yaml").write_text(yaml.safe_dump(listed))
    fields |= {"variants": {"B": {"append": "Begin with 'fix: '."}}, "cases": "cases.yaml", "concurrency": 1}
    (folder / "experiment.yaml").write_text(yaml.safe_dump(fields))
    return folder / "experiment.yaml"


def _running(team, out, *flags, **promise):
    run = ("experiment", "run", design(out, team.server), "--yes", *flags)
    return command(team, *run, result=states(team), spending=calls_to(team.server), **promise)


@job("experiment run")
def _(team, out):
    return _running(team, out)


@job("experiment run --detach", points=1)
def _(team, out):
    return _running(team, out, "--detach", needs_a_process=True)


@job("experiment run --detach, in the background", points=1)
def _(team, out):
    return _running(team, out, "--detach", needs_a_process=True, in_background=True)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def hold_until_stopped(server, repo):
    """The model answers only after a request to stop, and late enough for the run to have seen it."""

    def answer(request):
        until(lambda: repo.glob(".git/apex/runs/*/stop"), seconds=5)
        time.sleep(0.25)
        return follows_the_directive(request)

    server.answer = answer


def _stopping(team, model, out, **promise):
    hold_until_stopped(model, team)
    file = design(out, model, cases="abcdefgh")

    def start_and_stop():
        with faults.spared():
            team.apex("experiment", "run", file, "--yes", "--detach", code=None)
        return team.apex("experiment", "stop", code=None)

    return own_process(team, start_and_stop, result=states(team), stops_a_run=True, **promise)


@job("experiment stop", points=1)
def _(team, model, out):
    return _stopping(team, model, out)


@job("experiment stop, in the run that stops", points=0)
def _(team, model, out):
    return _stopping(team, model, out, in_background=True)


@job("experiment stop, a process that waits", points=1)
def _(newsroom, model):
    waiting(newsroom, model)
    return stepwise(newsroom, "experiment", "stop", result=states(newsroom))


def _resuming(newsroom, model, **promise):
    bundle = waiting(newsroom, model)

    def answer():
        answered = newsroom.apex("experiment", "answer", bundle["id"], "all=approve", "--json", code=None)
        if answered.code or answered.json["resumed"]:
            return answered
        # The run ended after it took the answers in, so it goes on as any other would.
        return newsroom.apex("experiment", "run", answered.json["experiment"], "--yes", code=None)

    return own_process(newsroom, answer, result=states(newsroom), spending=calls_to(model), **promise)


@job("experiment answer, resuming the run", points=0)
def _(newsroom, model):
    return _resuming(newsroom, model)


@job("experiment answer, in the run that it resumes", points=1)
def _(newsroom, model):
    return _resuming(newsroom, model, in_background=True)


def waiting(newsroom, model):
    twin = {"B": {"settings": {"temperature": 1}}}
    grouped = {"editorial-review": "grouped"}
    newsroom.design(model.url, cases=1, variants=twin, interactions=grouped, concurrency=1)
    newsroom.run()
    return newsroom.bundles()[0]


@job("experiment answer")
def _(newsroom, model):
    answer = ("experiment", "answer", waiting(newsroom, model)["id"], "all=approve", "--no-resume")
    return stepwise(newsroom, *answer, result=lambda: len(newsroom.bundles()))


@job("experiment run, a process up to its first question")
def _(newsroom, model):
    twin = {"B": {"settings": {"temperature": 1}}}
    newsroom.design(
        model.url, cases=1, variants=twin, interactions={"editorial-review": "grouped"}, concurrency=1
    )

    def asked():
        return [[item["prompt"] for item in it["items"]] for it in newsroom.bundles()]

    return stepwise(newsroom, "experiment", "run", "flows/sources.yaml", "--yes", result=asked)


@job("process artifact --output")
def _(newsroom, model, out):
    newsroom.answer(waiting(newsroom, model), "approve")
    newsroom.run()
    digest = newsroom.glob(".git/apex/runs/*/artifacts/*")[0].rpartition("/")[2]
    (out / "pinned.md").write_text("An earlier version.\n")
    return stepwise(newsroom, "process", "artifact", digest, "--output", out / "pinned.md")
