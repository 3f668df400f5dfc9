"""What an experiment file says, over the defaults in `apex.yaml`. A proposal's id stands for such a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_text
from apex_refinery.engine.spec import ENGINE_KEYS, Spec, explained, parse_spec
from apex_refinery.repository.subjects.names import find_subject, near_misses
from apex_refinery.repository.workspace import Workspace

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


class Definition(Struct):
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


def read_definition(workspace: Workspace, source: str, cwd: Path, overrides: Mapping[str, Any]) -> Definition:
    """`source` is a file or a proposal's id. `overrides` come from flags."""
    workspace.records.require_readable()
    if source in workspace.records.proposals:
        own = _of_proposal(workspace, source)
        return define(workspace, own, workspace.repository.root, overrides).replace(is_from_proposal=True)
    own, text = read_file(workspace, source, cwd)
    return define(workspace, own, (cwd / source).resolve().parent, overrides, source, text)


def define(
    workspace: Workspace,
    own: Mapping[str, Any],
    folder: Path,
    overrides: Mapping[str, Any],
    path: str = "",
    text: str = "",
) -> Definition:
    """`own` is what a file in `folder` says, or would say."""
    root, defaults = workspace.repository.root, _defaults(workspace)
    document = {**defaults, **{key: it for key, it in own.items() if it is not None}, **overrides}
    if "budget" in overrides and isinstance(stated := own.get("budget") or defaults.get("budget"), dict):
        document["budget"] = stated | overrides["budget"]
    if own.get("runner") is None and _is_about_a_widget(workspace, own.get("subject"), folder):
        document["runner"] = "widget"  # The default runner would play it on another model.
    if "runner" not in document:
        raise ApexError(
            "No runner is set, so there is nothing to try the skill on.",
            f"Add one to {layout.SETTINGS}, such as `experiments: {{runner: {{kind: openai, base_url: URL, "
            "model: NAME}}`, or to the experiment file.",
        )
    with explained(path, text):
        document |= runners_by_name(workspace, Node(document))
    # A flag's value is on no line of the file.
    spec = parse_spec(
        document, other_keys=OWN_KEYS, path="" if overrides else path, text="" if overrides else text
    )
    runner_folder = folder if isinstance(own.get("runner"), dict) else root
    return Definition(Node(document), spec, folder, runner_folder, path, text, False, own)


def named_runners(workspace: Workspace) -> dict[str, dict[str, Any]]:
    settings = workspace.repository.settings
    default = settings.experiments.get("runner")
    built_in = {"widget": {"kind": "widget"}} if workspace.repository.has_widgets else {}
    return (
        ({"default": default} if isinstance(default, dict) else {}) | built_in | settings.delegation.runners
    )


def _is_about_a_widget(workspace: Workspace, typed: object, folder: Path) -> bool:
    if not (isinstance(typed, str) and workspace.repository.has_widgets):
        return False
    subject = find_subject(workspace.inventory, typed.strip(), folder)
    return subject is not None and workspace.repository.is_widget(subject.path)


def runners_by_name(workspace: Workspace, fields: Node) -> dict[str, dict[str, Any]]:
    """The options of each role's runner, where it is given as a name. Raises ValidationError."""
    named, roles = named_runners(workspace), ("runner", "judge", "player")
    asked = {role: node for role in roles if isinstance((node := fields.get(role)).value, str)}
    for node in (it for it in asked.values() if it.value not in named):
        node.fail(
            f"{layout.SETTINGS} names no runner '{one_line(node.value, 40)}'",
            f"Use one of: {', '.join(named)}." if named else "Name one there, under `agents.runners`.",
        )
    return {role: named[node.value] for role, node in asked.items()}


def _defaults(workspace: Workspace) -> dict[str, Any]:
    defaults = workspace.repository.settings.experiments
    with explained(layout.SETTINGS, workspace.repository.text(layout.SETTINGS) or ""):
        Node(defaults, ("experiments",)).only(*ENGINE_KEYS)
    return defaults


def _of_proposal(workspace: Workspace, id: str) -> dict[str, Any]:
    proposal = workspace.records.proposals[id]
    return {
        "subject": proposal.subject.path or proposal.subject.name,
        "hypothesis": f"If {id} is applied, then this no longer happens: {proposal.failure}",
        "variants": {"B": {"proposal": id}},
    }


def read_file(workspace: Workspace, source: str, cwd: Path) -> tuple[dict[str, Any], str]:
    if not (cwd / source).is_file():
        near = near_misses(source, workspace.records.proposals)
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
