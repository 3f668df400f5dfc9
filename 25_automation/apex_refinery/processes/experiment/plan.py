"""Planning an experiment on a process: its bound skills are frozen, and its human tasks mapped."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import PLAYER, WHOLE_OUTPUT, Case, Selector
from apex_refinery.engine.cases.discovery import is_case_material
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import Spec, explained
from apex_refinery.experiments.definition import Definition, runners_by_name
from apex_refinery.processes.experiment.variants import require_sound
from apex_refinery.processes.model import soundness
from apex_refinery.processes.model.bindings import with_overrides
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.play.interactions import Interaction, read_interactions, require_fixtures
from apex_refinery.processes.play.runner import ProcessSetup
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.names import find_subject
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


class Staged(Struct):
    staging: ProcessSetup
    variants: dict[str, Variant]
    processes: dict[str, Process]
    skills: dict[str, Subject]
    """By the name that binds each."""
    warnings: list[str]

    @property
    def people(self) -> list[str]:
        return [f"{key}: {it}" for key, it in self.staging.interactions.items()]

    @property
    def assignees(self) -> list[str]:
        return sorted({name for it in self.staging.interactions.values() for name in it.assignees})


def stage(
    workspace: Workspace, definition: Definition, variants: Mapping[str, Variant], cases: Sequence[Case]
) -> Staged:
    _require_engine()
    spec, processes = definition.spec, require_sound(variants)
    with explained(definition.path, definition.text):
        interactions = read_interactions(_with_runners(workspace, definition.fields), processes)
    require_fixtures(interactions, processes, cases)
    _require_single_prompts(cases)
    names = sorted({name for it in processes.values() for name in it.bindings.skills})
    skills = {name: require_skill(workspace.inventory, name) for name in names}
    selected = {name: _selecting(it, processes[name], spec) for name, it in variants.items()}
    for name, process in processes.items():
        _require_selectable(name, selected[name].selector or spec.selector, process, spec)
        _require_default_model_allowed(name, process, variants[name], spec)
    staging = ProcessSetup(
        {name: _frozen(workspace.inventory, it) for name, it in skills.items()}, interactions
    )
    return Staged(staging, selected, processes, skills, list(_warnings(spec, interactions)))


def require_skill(inventory: Inventory, name: str) -> Subject:
    root = inventory.repository.root
    subject = find_subject(inventory, name, root)
    if subject is None or subject.kind == "process":
        raise ApexError(
            f"The bound skill '{name}' is not governed here.", "`apex list skills` shows the names."
        )
    return subject


def _require_engine() -> None:
    if find_spec("SpiffWorkflow") is None:
        raise ApexError(
            "Playing a process needs SpiffWorkflow, which is not installed.",
            "From a clone of Apex, run `pip install '.[bpmn]'`.",
        )


def _with_runners(workspace: Workspace, fields: Node) -> Node:
    """A participant's runner may be given by name."""
    node, resolved = fields.get("interactions"), dict[str, Any]()
    for key, item in node.pairs():
        is_mapping = isinstance(item.value, dict)
        resolved[key] = item.value | runners_by_name(workspace, item) if is_mapping else item.value
    return Node(resolved, node.keys)


def _require_single_prompts(cases: Sequence[Case]) -> None:
    for case in (it for it in cases if len(it.turns) > 1 or PLAYER in it.agent):
        raise ApexError(
            f"The case {case.id} is a conversation.", "A process takes one `prompt`, as its input."
        )


def _frozen(inventory: Inventory, skill: Subject) -> Variant:
    files, executable, _ = as_it_stands(inventory, skill)
    own = {name: data for name, data in files.items() if not is_case_material(name)}
    instructions = inventory.instructions(skill).removeprefix(skill.prefix)
    return Variant(own, instructions, executable, inventory.own_name(skill))


def _selecting(variant: Variant, process: Process, spec: Spec) -> Variant:
    is_unsaid = variant.selector is None and spec.selector == WHOLE_OUTPUT
    return variant.replace(selector=process.bindings.result) if is_unsaid else variant


def _require_selectable(name: str, selector: Selector, process: Process, spec: Spec) -> None:
    known = [path for path in soundness.known_paths(process.bindings) if path != "input"]
    if selector.path and not selector.file and not soundness.is_known(selector.path, known):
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


def _warnings(spec: Spec, interactions: Mapping[str, Interaction]) -> Iterator[str]:
    if spec.runner["kind"] in ("codex", "pi"):
        yield "This agent keeps its own tools in every task, whatever the ceiling. The sandbox bounds them."
    for key, interaction in interactions.items():
        if interaction.runner and spec.judge and interaction.runner["model"] == spec.judge.get("model"):
            yield f"The participant at `{key}` and the judge are one model, which may favour its advice."
