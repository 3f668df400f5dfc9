"""What an experiment file says, over the defaults in `apex.yaml`. A proposal's id stands for such a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common import layout, limits, yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, read_text
from apex_refinery.common.validation import (
    Fields,
    Text,
    ValidationError,
    parse,
    require_known_version,
    suggestion,
)
from apex_refinery.engine.spec import ENGINE_KEYS, Spec, explained, parse_spec
from apex_refinery.experiments.hooks import hooks_of
from apex_refinery.repository.named_runners import NamedRunners
from apex_refinery.repository.subjects.kinds import KINDS, kind_of
from apex_refinery.repository.subjects.names import find_subject, near_misses
from apex_refinery.repository.workspace import Workspace

COMMON_KEYS = (
    *("schema_version", "subject", "hypothesis", "variants", "cases", "cases_hash"),
    *("split", "trigger_cases", "whole_suite", "refine"),
)


class _SharedFields(Fields, forbid_unknown_fields=False):
    """The keys that both `apex experiment` and `apex refine` read. Each ignores the other's."""

    subject: Text | None = None
    cases: Text | list[Text] = []
    cases_hash: Text | None = None
    trigger_cases: bool = True


class Definition(Struct):
    document: Mapping[str, Any]
    """The file's keys over the defaults, and the flags over both."""
    stated: _SharedFields
    spec: Spec
    folder: Path
    """Where its paths start."""
    runner_folder: Path
    path: str = ""
    text: str = ""
    is_from_proposal: bool = False
    own: Mapping[str, Any] = {}
    """What the file itself says."""

    @property
    def case_files(self) -> list[Path]:
        names = self.stated.cases
        return [self.folder / name for name in ([names] if isinstance(names, str) else names)]


def own_keys(document: Mapping[str, Any]) -> tuple[str, ...]:
    """The keys that a file may have besides the engine's. The kinds' code is loaded only if needed."""
    if document.keys() <= {*ENGINE_KEYS, *COMMON_KEYS}:
        return COMMON_KEYS
    return *COMMON_KEYS, *(key for kind in KINDS.values() for key in hooks_of(kind).file_keys)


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
    if own.get("runner") is None and (name := _runner_of_its_kind(workspace, own.get("subject"), folder)):
        document["runner"] = name
    if "runner" not in document:
        raise ApexError(
            "No runner is set, so there is nothing to try the skill on.",
            f"Add one to {layout.SETTINGS}, such as `experiments: {{runner: {{kind: openai, base_url: URL, "
            "model: NAME}}`, or to the experiment file.",
        )
    with explained(path, text):
        document |= runners_by_name(workspace, document)
        shared = parse(document, _SharedFields)
    place = {} if overrides else {"path": path, "text": text}  # A flag's value is on no line of the file.
    spec = parse_spec(document, other_keys=own_keys(document), **place)
    # A copy of a named runner's settings is that runner, and must not find other scripts beside this file.
    is_named = NamedRunners.of(workspace.repository.settings).names("runner", spec.runner)
    runner_folder = folder if isinstance(own.get("runner"), dict) and not is_named else root
    return Definition(document, shared, spec, folder, runner_folder, path, text, False, own)


def named_runners(workspace: Workspace) -> dict[str, dict[str, Any]]:
    settings = workspace.repository.settings
    default = settings.experiments.get("runner")
    named = {"default": default} if isinstance(default, dict) else {}
    for kind in KINDS.values():
        named |= kind.runners(workspace.repository)
    return named | settings.delegation.runners


def _runner_of_its_kind(workspace: Workspace, typed: object, folder: Path) -> str | None:
    if not (isinstance(typed, str) and any(it.runners(workspace.repository) for it in KINDS.values())):
        return None
    subject = find_subject(workspace.inventory, typed.strip(), folder)
    return kind_of(subject).default_runner if subject else None


def runners_by_name(workspace: Workspace, fields: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The options of each role's runner, where it is given as a name. Raises ValidationError."""
    asked = {role: it for role in ("runner", "judge", "player") if isinstance(it := fields.get(role), str)}
    named = named_runners(workspace)
    for role in (it for it in asked if asked[it] not in named):
        raise ValidationError(
            (role,),
            f"{layout.SETTINGS} names no runner '{one_line(asked[role], 40)}'",
            f"Use one of: {', '.join(named)}." if named else "Name one there, under `agents.runners`.",
        )
    return {role: named[name] for role, name in asked.items()}


def _defaults(workspace: Workspace) -> dict[str, Any]:
    defaults = workspace.repository.settings.experiments
    with explained(layout.SETTINGS, workspace.repository.text(layout.SETTINGS) or ""):
        for key in (str(it) for it in defaults if it not in ENGINE_KEYS):
            raise ValidationError(("experiments", key), "this key is unknown", suggestion(key, ENGINE_KEYS))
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
        usual = "Give a proposal's id, or draft a file: `apex experiment new`."
        message = f"'{one_line(source, 200)}' is no experiment file, proposal or run."
        raise ApexError(message, f"Did you mean {near[0]}?" if near else usual)
    try:
        text = read_text(cwd / source, limits.INPUT_BYTES)
        document = yaml_io.load_as_spelled(text)
    except Unreadable as error:
        raise ApexError(f"{source}: {error}", "Correct the file.") from None
    with explained(source, text):
        require_known_version(document)
        return parse(document, dict[str, Any]), text
