"""What a process's report adds: completion, refinement chains, human effort, and cost by role."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import Usage
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments.figures import spent_by
from apex_refinery.experiments.hooks import Table
from apex_refinery.processes.experiment.differences import GraphDifference, differences
from apex_refinery.repository.experiment_record import ExperimentRecord, RecordedGraph, RecordedTrace

_ROLES = ("process", "participant", "judge")


class Effort(Struct):
    checkpoints: int
    """The human tasks that trials got an answer to, whoever gave it."""
    answers: dict[str, int]
    """By mode."""
    relayed: int
    mean_wait_seconds: float | None
    """From when a person was asked until they answered."""


class ProcessFigures(Struct):
    trials: int
    completed: int
    ends: dict[str, int]
    failures: dict[str, int]
    chains: dict[str, int]
    """Each run of decisions at one checkpoint, such as `review: refine > approve`, and how often it came."""
    repeats: int
    """Tasks that were done again within a trial."""
    effort: Effort
    usage: Mapping[str, Usage]
    skills: dict[str, str]
    """The digest of each bound skill."""
    differences: list[GraphDifference]


def figures_by_variant(record: ExperimentRecord, verdict: Verdict) -> dict[str, ProcessFigures]:
    return {graph.variant: _of_variant(record, verdict, graph) for graph in record.graphs}


def tables(record: ExperimentRecord, verdict: Verdict) -> dict[str, Table]:
    figures = figures_by_variant(record, verdict).items()
    trials = {name: [it for it in record.trials if it.variant == name] for name, _ in figures}
    return {
        "Completion and human effort": [{"variant": name, **_completion_row(it)} for name, it in figures],
        "Spent, by role": [
            {"variant": name}
            | {role: spent_by(role, trials[name]) if role in it.usage else "" for role in _ROLES}
            for name, it in figures
        ],
        "Refinement chains": [
            {"variant": name, "chain": chain, "trials": f"{times:,}"}
            for name, it in figures
            for chain, times in it.chains.items()
        ],
        "Why trials did not end": [
            {"variant": name, "reason": why, "trials": f"{times:,}"}
            for name, it in figures
            for why, times in it.failures.items()
        ],
        "What differs from A": [
            {"variant": name, "element": each.id, "change": each.change, "in": ", ".join(each.parts)}
            for name, it in figures
            for each in it.differences
        ],
    }


def _of_variant(record: ExperimentRecord, verdict: Verdict, graph: RecordedGraph) -> ProcessFigures:
    traces = [it for it in record.traces if it.variant == graph.variant]
    return ProcessFigures(
        trials=len(traces),
        completed=sum(bool(it.ends) for it in traces),
        ends=_tally(end for it in traces for end in it.ends),
        failures=_tally(it.failure or "an infrastructure error" for it in traces if not it.ends),
        chains=_tally(chain for it in traces for chain in _chains(it)),
        repeats=sum(len(it.steps) - len(set(it.steps)) for it in traces),
        effort=_effort(traces, {it.key: it.mode for it in record.interactions}),
        usage=verdict.variants[graph.variant].usage,
        skills={it.name: it.digest for it in graph.skills},
        differences=differences(record.graphs[0], graph),
    )


def _tally(values: Iterator[str]) -> dict[str, int]:
    return dict(Counter(values).most_common())


def _chains(trace: RecordedTrace) -> Iterator[str]:
    visits: dict[str, dict[int, list[str]]] = {}
    for it in trace.answers:
        visits.setdefault(it.key, {}).setdefault(it.visit, []).append(it.answer)
    for key in (key for key in visits if any(it.decides for it in trace.answers if it.key == key)):
        yield f"{key}: " + " > ".join("/".join(sorted(set(votes))) for votes in visits[key].values())


def _effort(traces: Sequence[RecordedTrace], modes: Mapping[str, str]) -> Effort:
    answers = [answer for it in traces for answer in it.answers]
    waits = [it.waited_seconds for it in answers if it.waited_seconds is not None]
    return Effort(
        sum(len({(answer.key, answer.visit) for answer in it.answers}) for it in traces),
        _tally(modes.get(it.key, "unmapped") for it in answers),
        sum(bool(it.relayed_by) for it in answers),
        round(fmean(waits), 1) if waits else None,
    )


def _completion_row(figures: ProcessFigures) -> dict[str, str]:
    effort, trials = figures.effort, max(figures.trials, 1)
    answers = [f"{n:,} {mode}" for mode, n in effort.answers.items()]
    return {
        "completed": f"{figures.completed:,}/{figures.trials:,}",
        "ended at": ", ".join(f"{end} {n:,}" for end, n in figures.ends.items()),
        "repeats a trial": f"{figures.repeats / trials:.2g}",
        "checkpoints a trial": f"{effort.checkpoints / trials:.2g}",
        "answers": ", ".join(answers) + f" ({effort.relayed:,} relayed)" * bool(effort.relayed),
        "mean wait": "" if effort.mean_wait_seconds is None else f"{effort.mean_wait_seconds:,.0f} s",
    }
