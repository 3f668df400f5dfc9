"""Running a prepared experiment, or resuming it."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.runners.interface import Traits
from apex_refinery.engine.sandbox.policy import no_sandbox_accepted, probe
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.batches import NextBatch
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Spend
from apex_refinery.engine.scheduler.history import Replay, Run, replay
from apex_refinery.engine.session import OnProgress, RunRequest, RunSession
from apex_refinery.engine.verdicts.schedule import DesignSchedule


class RemoteWorkers(Protocol):
    async def run_session(self, request: RunRequest) -> None: ...


class NoSandbox(Refusal):
    """The caller may ask a person, call `accept_no_sandbox`, and try again."""


def run(
    experiment: Experiment,
    folder: Path,
    *,
    on_progress: OnProgress | None = None,
    live_approved: bool = False,
    spent_elsewhere: Spend = NOTHING_SPENT,
    cluster: RemoteWorkers | None = None,
    next_batch: NextBatch | None = None,
) -> Run:
    """Runs whichever trials `folder` does not hold yet. A finished run is returned as it is.

    After Ctrl-C, every finished trial has been stored. `spent_elsewhere` puts several runs under
    one budget. From a running event loop, call this in a thread.

    `next_batch` replaces the design's own schedule. The caller then judges the trials too, because
    `Run.verdict` accepts only those that the design calls for.
    """
    next_batch = next_batch or DesignSchedule(experiment.design).next_batch
    request = RunRequest(experiment, folder, Replay(), on_progress, spent_elsewhere, next_batch)
    return asyncio.run(run_in_loop(request, live_approved=live_approved, cluster=cluster))


async def run_in_loop(
    request: RunRequest, *, live_approved: bool = False, cluster: RemoteWorkers | None = None
) -> Run:
    """Several can go side by side, under `request.shared`. The log so far is read from the folder."""
    experiment, folder = request.experiment, request.folder
    with journal.held(folder):
        log = replay(folder)
        earlier = log.run()
        if earlier and earlier.fingerprint != experiment.fingerprint:
            raise Refusal(
                f"The run in {folder} has other variants, cases, rounds or settings.",
                "Only the budget and concurrency may change once a run has begun. Start a new experiment.",
            )
        if earlier and earlier.ending.state == "finished":
            return earlier
        if experiment.spec.side_effects.mode == "live" and not live_approved:
            remedy = "Approve them, or use `blocked` or `isolated`."
            raise Refusal("Live side effects need a person's approval.", remedy)
        request = request.replace(replayed=log)
        if cluster:
            await cluster.run_session(request)
        else:
            await _run_here(request)
        result = log.run()
    assert result, "a session always writes its start"
    return result


async def _run_here(request: RunRequest) -> None:
    variables = request.experiment.context.variables
    if request.experiment.sandbox == "none" and not no_sandbox_accepted(variables):
        raise NoSandbox(
            f"Commands cannot be confined here, because {probe().why_not}.",
            f"{probe().remedy} Or accept once for this machine that they run with your own access.",
        )
    runners = request.experiment.make_runners(request.folder)
    for runner in runners.all:
        require_keys(runner.traits, variables)
    await RunSession(request).run(runners)


def require_keys(traits: Traits, variables: Mapping[str, str]) -> None:
    for name in traits.key_names:
        value = variables.get(name, "").strip()
        if not value or not value.isprintable():
            problem = "holds a line break or control character" if value else "is not set"
            raise ApexError(f"The environment variable {name} {problem}.", traits.key_remedy)
