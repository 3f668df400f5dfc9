"""A process's variants: their files, their validity, and the ceiling that none may pass."""

from collections.abc import Iterator, Mapping

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.processes.kind import PROCESS, graph_beside
from apex_refinery.processes.model.bindings import AgentTask, Bindings, Ceiling, with_overrides
from apex_refinery.processes.model.process import Process, read_process

_MOST_LISTED = 10


bindings_places = PROCESS.files_beside  # TRANSITIONAL


def require_sound(variants: Mapping[str, Variant]) -> dict[str, Process]:
    """The first is the baseline, whose ceilings hold for all."""
    processes = {name: _valid(name, variant) for name, variant in variants.items()}
    baseline = next(iter(processes.values())).bindings
    for name, process in processes.items():
        if excess := list(_above(baseline, process.bindings, variants[name])):
            raise Refusal(
                _listed(f"Variant {name} is above the capability ceiling:", excess),
                "Keep within the ceiling of the process as it stands. Raising that is a change of its own.",
            )
        if process.bindings.active and not baseline.active:
            raise Refusal(
                f"Variant {name} would activate the process, so it could never be promoted.",
                "Keep `active: false` in its bindings.",
            )
    return processes


def _valid(name: str, variant: Variant) -> Process:
    bindings = variant.instructions_file
    if not bindings or graph_beside(bindings) not in variant.files:
        raise ApexError(f"Variant {name} is no process.", "Give it `proposal`, `path` or `files`.")
    process, faults = read_process(variant.files[graph_beside(bindings)], variant.files[bindings])
    if unsound := [it for it in faults if it.kind != "above-ceiling"]:
        remedy = " ".join(dict.fromkeys(it.remedy for it in unsound[:_MOST_LISTED] if it.remedy))
        message = _listed(f"Variant {name} cannot be played:", [f"{it.kind}: {it}" for it in unsound])
        raise ApexError(message, remedy or "Correct it. docs/reference/processes.md describes a process.")
    assert process
    return process


def _listed(title: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] * (len(lines) > _MOST_LISTED)
    return "\n  ".join([title, *lines[:_MOST_LISTED], *more])


def _above(baseline: Bindings, bindings: Bindings, variant: Variant) -> Iterator[str]:
    yield from (f"the process has {it}" for it in baseline.ceiling.raised_by(bindings.ceiling))
    for id, task in bindings.tasks.items():
        ceilings = _ceilings_for(id, baseline, bindings)
        excess = min((_excess(with_overrides(task, variant), it) for it in ceilings), key=len)
        own = task.ceiling.exceeded_by(with_overrides(task, variant).grant)
        yield from (f"`{id}` has {it}" for it in dict.fromkeys([*own, *excess]))


def _ceilings_for(id: str, baseline: Bindings, bindings: Bindings) -> list[Ceiling]:
    """It must fit under one. A new task may be a dropped one renamed, which must gain nothing."""
    dropped = [task for name, task in baseline.tasks.items() if name not in bindings.tasks]
    peers = [baseline.tasks[id]] if id in baseline.tasks else dropped or baseline.tasks.values()
    return [it.ceiling for it in peers] or [baseline.ceiling]


def _excess(task: AgentTask, ceiling: Ceiling) -> list[str]:
    return [*ceiling.exceeded_by(task.grant), *ceiling.raised_by(task.ceiling)]
