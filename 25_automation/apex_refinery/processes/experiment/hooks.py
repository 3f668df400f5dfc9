"""How an experiment on a process differs from one on a skill."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments.hooks import ExperimentHooks
from apex_refinery.processes.experiment import figures
from apex_refinery.processes.experiment.plan import plan_process, require_sound
from apex_refinery.processes.kind import GRAPH, PROCESS, graph_beside
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.subjects.subject import Subject


class _ProcessHooks(ExperimentHooks):
    file_keys = ("interactions",)
    record_blocks = ("interactions", "graphs", "traces")
    plan = staticmethod(plan_process)
    tables = staticmethod(figures.tables)

    def variant_files(self, subject: Subject, place: Path) -> dict[str, Path]:
        """Bindings alone, or a graph with any bindings beside it."""
        if not place.is_file() or place.suffix not in (GRAPH, ".yaml", ".yml"):
            reason = "it is no .bpmn file, and no bindings file"
            raise ValidationError((), reason, "Give its path from the experiment file.")
        if place.suffix != GRAPH:
            return {subject.entry_name: place}
        beside = [it for it in PROCESS.files_beside(place) if it.is_file()]
        return {graph_beside(subject.entry_name): place} | ({subject.entry_name: beside[0]} if beside else {})

    def check_variants(self, variants: Mapping[str, Variant]) -> None:
        require_sound(variants)

    def figures(self, record: ExperimentRecord, verdict: Verdict) -> dict[str, Any]:
        return {"process": figures.figures_by_variant(record, verdict)}

    def facts(self, record: ExperimentRecord) -> dict[str, str]:
        modes = (f"{it.key}: {it.mode}" + ", blind" * it.blind for it in record.interactions)
        relays = {it.relayed_by for trace in record.traces for it in trace.answers if it.relayed_by}
        return {"interactions": "\n".join(modes), "relayed by": ", ".join(sorted(relays))}


HOOKS = _ProcessHooks()
