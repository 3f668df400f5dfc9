"""What an experiment file says, over the defaults in `apex.yaml`. A proposal's id stands for such a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base import yaml_io
from apex_refinery.base.errors import ApexError, Unreadable
from apex_refinery.base.text import one_line, read_text
from apex_refinery.checks.inspection import Inspection
from apex_refinery.store import layout
from apex_refinery.subjects.naming import find_subject, near_misses
from apex_refinery.trials.node import Node
from apex_refinery.trials.spec import ENGINE_KEYS, Spec, explained, parse_spec

OWN_KEYS = (
    "schema_version",
    "subject",
    "hypothesis",
    "variants",
    "cases",
    "cases_hash",
    "split",
    "trigger_cases",
    "interactions",
    "refine",
)


class Definition(NamedTuple):
    fields: Node
    spec: Spec
    folder: Path
    """Where its paths start."""
    runner_folder: Path
    path: str = ""
    text: str = ""
    is_from_proposal: bool = False
    own: Mapping[str, Any] = {}
    """What the file itself says."""


def read_definition(
    inspection: Inspection, source: str, cwd: Path, overrides: Mapping[str, Any]
) -> Definition:
    """`source` is a file or a proposal's id. `overrides` come from flags."""
    inspection.records.require_readable()
    if source in inspection.records.proposals:
        own = _of_proposal(inspection, source)
        return define(inspection, own, inspection.repository.root, overrides)._replace(is_from_proposal=True)
    own, text = read_file(inspection, source, cwd)
    return define(inspection, own, (cwd / source).resolve().parent, overrides, source, text)


def define(
    inspection: Inspection,
    own: Mapping[str, Any],
    folder: Path,
    overrides: Mapping[str, Any],
    path: str = "",
    text: str = "",
) -> Definition:
    """`own` is what a file in `folder` says, or would say."""
    root, defaults = inspection.repository.root, _defaults(inspection)
    document = {**defaults, **{key: it for key, it in own.items() if it is not None}, **overrides}
    if "budget" in overrides and isinstance(stated := own.get("budget") or defaults.get("budget"), dict):
        document["budget"] = stated | overrides["budget"]
    if own.get("runner") is None and _is_about_a_widget(inspection, own.get("subject"), folder):
        document["runner"] = "widget"  # The default runner would play it on another model.
    if "runner" not in document:
        raise ApexError(
            "No runner is set, so there is nothing to try the skill on.",
            f"Add one to {layout.SETTINGS}, such as `experiments: {{runner: {{kind: openai, base_url: URL, "
            "model: NAME}}`, or to the experiment file.",
        )
    with explained(path, text):
        document |= runners_by_name(inspection, Node(document))
    # A flag's value is on no line of the file.
    spec = parse_spec(
        document, other_keys=OWN_KEYS, path="" if overrides else path, text="" if overrides else text
    )
    runner_folder = folder if isinstance(own.get("runner"), dict) else root
    return Definition(Node(document), spec, folder, runner_folder, path, text, False, own)


def named_runners(inspection: Inspection) -> dict[str, dict[str, Any]]:
    settings = inspection.repository.settings
    named = {str(name): runner for name, runner in settings.agents.get("runners", {}).items()}
    default = settings.experiments.get("runner")
    built_in = {"widget": {"kind": "widget"}} if inspection.repository.has_widgets else {}
    return ({"default": default} if isinstance(default, dict) else {}) | built_in | named


def _is_about_a_widget(inspection: Inspection, typed: object, folder: Path) -> bool:
    if not (isinstance(typed, str) and inspection.repository.has_widgets):
        return False
    subject = find_subject(inspection.inventory, typed.strip(), folder)
    return subject is not None and inspection.repository.is_widget(subject.path)


def runners_by_name(inspection: Inspection, fields: Node) -> dict[str, dict[str, Any]]:
    """The options of each role's runner, where it is given as a name. Raises Misfit."""
    named, roles = named_runners(inspection), ("runner", "judge", "player")
    asked = {role: node for role in roles if isinstance((node := fields.get(role)).value, str)}
    for node in (it for it in asked.values() if it.value not in named):
        node.fail(
            f"{layout.SETTINGS} names no runner '{one_line(node.value, 40)}'",
            f"Use one of: {', '.join(named)}." if named else "Name one there, under `agents.runners`.",
        )
    return {role: named[node.value] for role, node in asked.items()}


def _defaults(inspection: Inspection) -> dict[str, Any]:
    defaults = inspection.repository.settings.experiments
    with explained(layout.SETTINGS, inspection.repository.text(layout.SETTINGS) or ""):
        Node(defaults, ("experiments",)).only(*ENGINE_KEYS)
    return defaults


def _of_proposal(inspection: Inspection, id: str) -> dict[str, Any]:
    proposal = inspection.records.proposals[id]
    return {
        "subject": proposal["subject"]["path"] or proposal["subject"]["name"],
        "hypothesis": f"If {id} is applied, then this no longer happens: {proposal['failure']}",
        "variants": {"B": {"proposal": id}},
    }


def read_file(inspection: Inspection, source: str, cwd: Path) -> tuple[dict[str, Any], str]:
    if not (cwd / source).is_file():
        near = near_misses(source, inspection.records.proposals)
        raise ApexError(
            f"'{one_line(source, 200)}' is no experiment file, proposal or run.",
            f"Did you mean {near[0]}?"
            if near
            else "Give a proposal's id, or draft a file: `apex experiment new`.",
        )
    try:
        text = read_text(cwd / source)
        document = yaml_io.load_as_spelled(text)
    except Unreadable as error:
        raise ApexError(f"{source}: {error}", "Correct the file.") from None
    with explained(source, text):
        return Node(document).of_known_version().mapping(), text
