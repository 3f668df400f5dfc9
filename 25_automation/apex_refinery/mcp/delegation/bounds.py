"""What an experiment may say when an agent starts it. Hosts, programs and keys come from the settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.node import Node
from apex_refinery.common.text import one_line
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.sandbox.policy import probe, read_side_effects
from apex_refinery.experiments.definition import named_runners
from apex_refinery.mcp.delegation.shared_files import require_shared
from apex_refinery.processes.experiment.variants import bindings_places
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.subjects import loose
from apex_refinery.repository.subjects.subject import GRAPH
from apex_refinery.repository.workspace import Workspace

# Settings go to the model's server as they are, where others can name a tool, a host or a larger reply.
SAMPLING_SETTINGS = ("temperature", "top_p", "top_k", "seed", "effort", "reasoning_effort")
BY_A_PERSON = "A person can run it with `apex experiment run`."


def require_bounded_fields(workspace: Workspace, own: Mapping[str, Any], folder: Path) -> None:
    """`own` is what an experiment file says. None of its paths has been read yet."""
    fields = Node(own)
    for role in ("runner", "judge", "player"):
        if not isinstance(own.get(role), str | None):
            raise Refusal(
                f"The experiment spells out its {role}, and an agent may only use one that {SETTINGS} names.",
                f"Write `{role}: NAME`. The names are: {', '.join(named_runners(workspace)) or 'none yet'}.",
            )
    _require_stated_side_effects(workspace, fields.get("side_effects"))
    for _, interaction in fields.get("interactions").pairs():
        _require_unattended(interaction)
    for item in fields.get("cases").one_or_more():
        require_shared(workspace.repository.worktree, [folder / item.text()])
    for _, variant in fields.get("variants").pairs():
        require_named_model(workspace, variant.get("model").text(""))
        require_sampling_only(variant.get("settings"))
        if variant.get("path").present:
            _require_shared_copy(workspace.repository.worktree, folder / variant.get("path").text())


def require_confined(experiment: Experiment) -> None:
    """What a person accepted for their own runs does not pass to an agent's."""
    if experiment.spec.side_effects.mode == "live":
        raise Refusal("Live side effects need a person's approval, each time.", BY_A_PERSON)
    if experiment.sandbox == "none":
        raise Refusal(
            f"An agent runs commands only in a sandbox, and there is none, because {probe().why_not}.",
            f"Install bubblewrap. {BY_A_PERSON}",
        )


def _require_unattended(interaction: Node) -> None:
    stated = interaction.value if isinstance(interaction.value, dict) else {"mode": interaction.value}
    if stated.get("mode") == "live":
        raise Refusal("Live assignments need a person's approval, each time.", BY_A_PERSON)
    if not isinstance(stated.get("runner"), str | None):
        raise Refusal(
            f"A participant's runner is spelled out, and an agent may only use one that {SETTINGS} names.",
            "Write `runner: NAME`.",
        )


def _require_stated_side_effects(workspace: Workspace, node: Node) -> None:
    stated = read_side_effects(Node(workspace.repository.settings.experiments).get("side_effects"))
    asked = read_side_effects(node)
    if asked.mode == "live" or not set(asked.allow) <= set(stated.allow):
        raise Refusal(
            f"The experiment asks for side effects beyond `experiments.side_effects` in {SETTINGS}.",
            f"Remove `side_effects`. {BY_A_PERSON}",
        )


def require_named_model(workspace: Workspace, model: str) -> None:
    models = sorted({str(it["model"]) for it in named_runners(workspace).values() if "model" in it})
    if model and model not in models:
        raise Refusal(
            f"No runner in {SETTINGS} has the model '{one_line(model, 80)}'.",
            f"Leave `model` out{', or use one of: ' * bool(models)}{', '.join(models)}.",
        )


def require_sampling_only(settings: Node) -> None:
    for name, node in settings.pairs():
        is_plain = isinstance(node.value, int | float) or str(node.value).isalpha()
        if name not in SAMPLING_SETTINGS or not is_plain:
            raise Refusal(
                f"An agent may not give a variant this `{one_line(name, 40)}` setting.",
                f"Set only {', '.join(SAMPLING_SETTINGS)}, each to a number or a word.",
            )


def _require_shared_copy(worktree: Worktree, place: Path) -> None:
    require_shared(worktree, [place])
    if place.suffix == GRAPH:
        require_shared(worktree, bindings_places(place))
    if place.is_dir():
        require_shared(worktree, [place / name for name in loose.own_files(place)])
