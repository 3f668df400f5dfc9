"""What an experiment may say when an agent starts it. Hosts, programs and keys come from the settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import Fields, MaybeBlank, Text, parse
from apex_refinery.engine.cases.fields import as_mapping
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.sandbox.policy import probe, read_side_effects
from apex_refinery.experiments.definition import named_runners
from apex_refinery.experiments.hooks import PlanExtras
from apex_refinery.mcp.delegation.provenance import require_committed, require_shared
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.subjects import loose
from apex_refinery.repository.subjects.kinds import KINDS
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

# Settings reach the model's server as they are, and any other could name a tool, a host or a larger reply.
SAMPLING_SETTINGS = ("temperature", "top_p", "top_k", "seed", "effort", "reasoning_effort")
_BY_A_PERSON = "A person can run it with `apex experiment run`."


class _BoundedVariant(Fields, forbid_unknown_fields=False):
    model: MaybeBlank = ""
    settings: dict[Any, Any] = {}
    path: Text | None = None


def require_bounded_fields(workspace: Workspace, own: Mapping[str, Any], folder: Path) -> None:
    """`own` is what an experiment file says. None of its paths has been read yet."""
    worktree = workspace.repository.worktree
    for role in ("runner", "judge", "player"):
        if not isinstance(own.get(role), str | None):
            raise Refusal(
                f"The experiment spells out its {role}, and an agent may only use one that {SETTINGS} names.",
                f"Write `{role}: NAME`. The names are: {', '.join(named_runners(workspace)) or 'none yet'}.",
            )
    _require_stated_side_effects(workspace, own.get("side_effects"))
    for interaction in as_mapping(own.get("interactions"), "interactions").values():
        _require_unattended(interaction)
    cases = parse(own.get("cases"), Text | list[Text] | None, "cases") or []
    require_shared(worktree, [folder / it for it in ([cases] if isinstance(cases, str) else cases)])
    for name, written in as_mapping(own.get("variants"), "variants").items():
        variant = parse(written, _BoundedVariant, "variants", str(name))
        _require_named_model(workspace, variant.model)
        _require_sampling_only(variant.settings)
        if variant.path:
            _require_shared_copy(worktree, folder / variant.path)


def require_bounded_calls(workspace: Workspace, subject: Subject, extras: PlanExtras) -> None:
    """A variant's model calls may use what a person committed, and beyond that only what any variant may."""
    repository = workspace.repository
    files = [repository.root / subject.prefix / name for name in subject.hashes]
    require_committed(repository.worktree, files, "it sets the ceiling")
    baseline, *others = extras.model_calls.values()
    models = {it.model for it in baseline}
    settings = [pair for it in baseline for pair in it.settings.items()]
    for call in (call for calls in others for call in calls):
        _require_named_model(workspace, None if call.model in models else call.model)
        new = {key: it for key, it in call.settings.items() if (key, it) not in settings}
        if call.is_capped:  # The subject's own limit bounds it.
            new.pop("max_tokens", None)
        _require_sampling_only(new)


def require_confined(experiment: Experiment) -> None:
    """A person may accept live side effects, or no sandbox, only for their own runs."""
    if experiment.spec.side_effects.mode == "live":
        raise Refusal("Live side effects need a person's approval, each time.", _BY_A_PERSON)
    if experiment.sandbox == "none":
        raise Refusal(
            f"An agent runs commands only in a sandbox, and there is none, because {probe().why_not}.",
            f"Install bubblewrap. {_BY_A_PERSON}",
        )


def _require_unattended(interaction: object) -> None:
    stated = interaction if isinstance(interaction, dict) else {"mode": interaction}
    if stated.get("mode") == "live":
        raise Refusal("Live assignments need a person's approval, each time.", _BY_A_PERSON)
    if not isinstance(stated.get("runner"), str | None):
        raise Refusal(
            f"A participant's runner is spelled out, and an agent may only use one that {SETTINGS} names.",
            "Write `runner: NAME`.",
        )


def _require_stated_side_effects(workspace: Workspace, written: object) -> None:
    stated = read_side_effects(workspace.repository.settings.experiments.get("side_effects"), "side_effects")
    asked = read_side_effects(written, "side_effects")
    if asked.mode == "live" or not set(asked.allow) <= set(stated.allow):
        raise Refusal(
            f"The experiment asks for side effects beyond `experiments.side_effects` in {SETTINGS}.",
            f"Remove `side_effects`. {_BY_A_PERSON}",
        )


def _require_named_model(workspace: Workspace, model: str | None) -> None:
    models = sorted({str(it["model"]) for it in named_runners(workspace).values() if "model" in it})
    if model and model not in models:
        raise Refusal(
            f"No runner in {SETTINGS} has the model '{one_line(model, 80)}'.",
            f"Leave `model` out{', or use one of: ' * bool(models)}{', '.join(models)}.",
        )


def _require_sampling_only(settings: Mapping[Any, Any]) -> None:
    for name, value in settings.items():
        is_plain = isinstance(value, int | float) or str(value).isalpha()
        if name not in SAMPLING_SETTINGS or not is_plain:
            raise Refusal(
                f"An agent may not give a variant this `{one_line(str(name), 40)}` setting.",
                f"Set only {', '.join(SAMPLING_SETTINGS)}, each to a number or a word.",
            )


def _require_shared_copy(worktree: Worktree, place: Path) -> None:
    require_shared(worktree, [place])
    require_shared(worktree, [it for kind in KINDS.values() for it in kind.files_beside(place)])
    if place.is_dir():
        require_shared(worktree, [place / name for name in loose.own_files(place)])
