"""Planning an experiment on a process: validating variants, freezing skills, and mapping human tasks."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import convert

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.text import count
from apex_refinery.common.validation import parse, under
from apex_refinery.engine.cases.case import PLAYER, WHOLE_OUTPUT, Case, Selector
from apex_refinery.engine.cases.discovery import is_case_material
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import Spec
from apex_refinery.engine.values import digest, to_json
from apex_refinery.experiments.definition import runners_by_name
from apex_refinery.experiments.hooks import ModelCall, PlanExtras, instructions_name
from apex_refinery.processes.drafts.document import MARK
from apex_refinery.processes.experiment.record import recorded_graph, recorded_traces
from apex_refinery.processes.kind import GRAPH, graph_beside
from apex_refinery.processes.model.bindings import AgentTask, Bindings, with_overrides
from apex_refinery.processes.model.ceilings import Ceiling
from apex_refinery.processes.model.process import Process, read_files
from apex_refinery.processes.model.results import is_known
from apex_refinery.processes.play.case_input import require_playable, unknown_name_warnings
from apex_refinery.processes.play.interactions import Interaction, parse_interactions
from apex_refinery.processes.play.runner import ProcessSetup
from apex_refinery.repository.experiment_record import ExperimentRecord, RecordedInteraction
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

_MOST_LISTED = 10


def require_sound(variants: Mapping[str, Variant]) -> dict[str, Process]:
    """The first is the baseline, whose ceilings hold for all."""
    processes = {name: _valid(name, variant) for name, variant in variants.items()}
    baseline = next(iter(processes.values())).bindings
    for name, process in processes.items():
        if excess := list(_above_ceilings(baseline, process.bindings, variants[name])):
            raise Refusal(
                _listed(f"Variant {name} is above the capability ceiling:", excess),
                "Keep within the ceiling of the process as it stands. Raising that is a change of its own.",
            )
        if set(process.bindings.files) != set(baseline.files):
            raise Refusal(
                f"Variant {name} lists other `files` than the process, so it could never be promoted.",
                "Keep the list. Adding or dropping a file is a change of its own.",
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
    process, faults = read_files(variant.files, bindings)
    if unsound := [it for it in faults if it.kind != "above-ceiling"]:
        remedy = " ".join(dict.fromkeys(it.remedy for it in unsound[:_MOST_LISTED] if it.remedy))
        message = _listed(f"Variant {name} cannot be played:", [f"{it.kind}: {it}" for it in unsound])
        raise ApexError(message, remedy or "Correct it. docs/reference/processes.md describes a process.")
    assert process
    return process


def _listed(title: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    return "\n  ".join([title, *lines[:_MOST_LISTED], *more])


def _above_ceilings(baseline: Bindings, bindings: Bindings, variant: Variant) -> Iterator[str]:
    yield from (f"the process has {it}" for it in baseline.ceiling.raised_by(bindings.ceiling))
    for id, task in bindings.tasks.items():
        ceilings = _ceilings_for(id, baseline, bindings)
        excess = min((_excess(with_overrides(task, variant), it) for it in ceilings), key=len)
        own = task.ceiling.exceeded_by(with_overrides(task, variant).grant)
        yield from (f"`{id}` has {it}" for it in dict.fromkeys([*own, *excess]))


def _ceilings_for(id: str, baseline: Bindings, bindings: Bindings) -> list[Ceiling]:
    """The task must fit under one of these. A new task may be a dropped one under a new id."""
    dropped = [task for name, task in baseline.tasks.items() if name not in bindings.tasks]
    peers = [baseline.tasks[id]] if id in baseline.tasks else dropped or baseline.tasks.values()
    return [it.ceiling for it in peers] or [baseline.ceiling]


def _excess(task: AgentTask, ceiling: Ceiling) -> list[str]:
    return [*ceiling.exceeded_by(task.grant), *ceiling.raised_by(task.ceiling)]


class ProcessPlan(PlanExtras):
    interactions: dict[str, Interaction]
    processes: dict[str, Process]
    skills: dict[str, Subject]
    """By the name that binds each."""

    def added_to(self, record: ExperimentRecord, run_folder: Path) -> ExperimentRecord:
        interactions = [{"key": key, **to_json(it)} for key, it in self.interactions.items()]
        return record.replace(
            interactions=convert(interactions, list[RecordedInteraction]),
            graphs=[
                recorded_graph(name, it, self.variants[name], self.skills)
                for name, it in self.processes.items()
            ],
            traces=recorded_traces(record.trials, run_folder),
        )


def plan_process(
    workspace: Workspace,
    document: Mapping[str, Any],
    spec: Spec,
    variants: Mapping[str, Variant],
    cases: Sequence[Case],
) -> ProcessPlan:
    if find_spec("SpiffWorkflow") is None:
        raise ApexError(
            "Playing a process needs SpiffWorkflow, which is not installed.",
            "From a clone of Apex, run `pip install '.[bpmn]'`.",
        )
    processes = require_sound(variants)
    with under("interactions"):
        interactions = parse_interactions(_with_runners(workspace, document.get("interactions")), processes)
    require_playable(interactions, processes, cases)
    _require_single_prompts(cases)
    names = sorted({name for it in processes.values() for name in it.bindings.skills})
    skills = {name: require_skill(workspace.inventory, name) for name in names}
    selected = {name: _with_default_selector(it, processes[name], spec) for name, it in variants.items()}
    for name, process in processes.items():
        _require_selectable(name, selected[name].selector or spec.selector, process, spec)
        _require_default_model_allowed(name, process, variants[name], spec)
    frozen = {name: _frozen(workspace.inventory, it) for name, it in skills.items()}
    return ProcessPlan(
        interactions,
        processes,
        skills,
        variants=selected,
        multi_step=ProcessSetup(frozen, interactions).runner,
        warnings=[
            *_fill_in_warnings(variants),
            *_warnings(spec, interactions),
            *islice(unknown_name_warnings(processes, cases), _MOST_LISTED),
        ],
        people=[f"{key}: {it}" for key, it in interactions.items()],
        assignees=sorted({name for it in interactions.values() for name in it.assignees}),
        model_calls={name: _model_calls(it, variants[name]) for name, it in processes.items()},
        json_keys={"interactions": interactions},
    )


def require_skill(inventory: Inventory, name: str) -> Subject:
    root = inventory.repository.root
    subject = find_subject(inventory, name, root)
    if subject is None or subject.kind == "process":
        raise ApexError(
            f"The bound skill '{name}' is not governed here.", "`apex list skills` shows the names."
        )
    return subject


def _with_runners(workspace: Workspace, written: object) -> dict[str, Any]:
    """A participant's runner may be given by name."""
    resolved = {}
    for key, item in parse(written, dict[str, Any]).items():
        with under(key):
            resolved[key] = item | runners_by_name(workspace, item) if isinstance(item, dict) else item
    return resolved


def _model_calls(process: Process, variant: Variant) -> list[ModelCall]:
    """A command counts as a setting, so that an agent's variant can run only the code that was committed."""
    bindings, elements = process.bindings, process.graph.elements
    calls = [ModelCall(it.model, it.settings, bool(it.ceiling.max_tokens)) for it in bindings.tasks.values()]
    code = {name: variant.files[name] for name in bindings.files if not name.endswith(GRAPH)}
    commands = (digest([it.command, elements[id].script, code]) for id, it in bindings.commands.items())
    return [*calls, *(ModelCall(None, {"command": it}, False) for it in commands)]


def _require_single_prompts(cases: Sequence[Case]) -> None:
    for case in (it for it in cases if len(it.turns) > 1 or PLAYER in it.agent):
        raise ApexError(
            f"The case {case.id} is a conversation.", "A process takes one `prompt`, as its input."
        )


def _frozen(inventory: Inventory, skill: Subject) -> Variant:
    files, executable, _ = as_it_stands(inventory, skill)
    own = {name: data for name, data in files.items() if not is_case_material(name)}
    return Variant(own, instructions_name(skill), executable, inventory.own_name(skill))


def _with_default_selector(variant: Variant, process: Process, spec: Spec) -> Variant:
    has_no_selector = variant.selector is None and spec.selector == WHOLE_OUTPUT
    return variant.replace(selector=process.bindings.result) if has_no_selector else variant


def _require_selectable(name: str, selector: Selector, process: Process, spec: Spec) -> None:
    known = [path for path in process.known_paths if path != "input"]
    if selector.path and not selector.file and not is_known(selector.path, known):
        raise ApexError(
            f"Variant {name} has no data at `{selector.path}`.", f"Select one of: {', '.join(known)}."
        )
    made = sorted({it.artifact for it in process.bindings.tasks.values() if it.artifact})
    may_be_written = spec.runner["kind"] not in ("openai", "anthropic")
    if selector.file and selector.file.partition("@")[0] not in made and not may_be_written:
        remedy = f"Select one of: {', '.join(made)}." if made else "Give a task an `artifact`."
        raise ApexError(f"Variant {name} makes no artifact `{selector.file.partition('@')[0]}`.", remedy)


def _require_default_model_allowed(name: str, process: Process, variant: Variant, spec: Spec) -> None:
    for id, task in process.bindings.tasks.items():
        model = with_overrides(task, variant).model or spec.runner.get("model")
        if task.ceiling.models is not None and model not in task.ceiling.models:
            raise ApexError(
                f"`{id}` of variant {name} would run on the runner's model, which is above its ceiling.",
                f"Use one of: {', '.join(task.ceiling.models)}.",
            )


def _fill_in_warnings(variants: Mapping[str, Variant]) -> Iterator[str]:
    baseline = next(iter(variants.values()))
    if marks := baseline.files[str(baseline.instructions_file)].count(f"# {MARK}:".encode()):
        yield f"The bindings still mark {count(marks, 'place')} with {MARK}, so trials may rest on guesses."


def _warnings(spec: Spec, interactions: Mapping[str, Interaction]) -> Iterator[str]:
    if (agent := AGENTS.get(spec.runner["kind"])) and not agent.takes_tool_list:
        yield "This agent keeps its own tools in every task, whatever the ceiling. The sandbox bounds them."
    for key, interaction in interactions.items():
        if interaction.runner and spec.judge and interaction.runner["model"] == spec.judge.get("model"):
            yield f"The participant at `{key}` and the judge are one model, which may favour its advice."
