"""All that a worker needs for a run's trials, and no key. What cannot travel is refused by name."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.node import Node
from apex_refinery.common.redaction import find_secrets
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_bytes
from apex_refinery.engine.cases.case import PLAYER, Case
from apex_refinery.engine.cases.checks import read_command
from apex_refinery.engine.graders.games.words import require_word_list
from apex_refinery.engine.preparation import Experiment, assemble, keys_of
from apex_refinery.engine.runners.interface import PluginContext, Variant
from apex_refinery.engine.sandbox import trial_folder
from apex_refinery.engine.scheduler.player import TrialRunners
from apex_refinery.engine.spec import Spec
from apex_refinery.engine.values import digest, text_or_none
from apex_refinery.engine.verdicts.design import Design

_ROLES = ("runner", "judge", PLAYER)
_LOCALLY = "Run it without --scheduler."
_ON_EACH_WORKER = "Put it on every worker, outside the repository, and name it by its absolute path."
# A shorter one is a dummy for a local server, and can occur in any text.
_SHORTEST_KEY = 16


class Script(Struct):
    """A file that a command names."""

    place: str
    content: bytes
    is_executable: bool


class RunPackage(Struct):
    spec: Spec
    design: Design
    variants: Mapping[str, Variant]
    cases: tuple[Case, ...]
    habitat: PluginContext | None
    # By role, then by the command's word.
    scripts: Mapping[str, Mapping[str, Script]]
    # What `identities_of` must give on a worker too.
    identities: Mapping[str, str]
    starts_processes: bool
    # A worker may share this machine's disk. As text, because it may also run another system.
    hidden: tuple[str, ...]

    def unpacked(self, folder: Path) -> Spec:
        """Lays the scripts in `folder`, and points each command at those copies."""
        commands: dict[str, Any] = {}
        for role, scripts in self.scripts.items():
            files = {it.place: it.content for it in scripts.values()}
            trial_folder.lay(folder / role, files, [it.place for it in scripts.values() if it.is_executable])
            options = getattr(self.spec, role)
            words = read_command(Node(options["command"]))
            laid = [str(folder / role / scripts[it].place) if it in scripts else it for it in words]
            commands[role] = {**options, "command": laid}
        return self.spec.replace(**commands)


def pack(experiment: Experiment) -> RunPackage:
    """Raises ApexError for an experiment that a worker could not play."""
    _require_no_repository(experiment)
    spec, variants, surroundings = experiment.spec, experiment.variants, experiment.surroundings
    cast = assemble(spec, variants, surroundings, experiment.design.grading)
    roles = {role: Node(getattr(spec, role), (role,)) for role in _runner_identities(cast)}
    for options in roles.values():
        _require_no_local_paths(options, experiment)
    parcel = RunPackage(
        spec,
        experiment.design,
        variants,
        experiment.cases,
        surroundings.habitat,
        {role: _scripts(it, experiment) for role, it in roles.items() if it.value["kind"] == "command"},
        identities_of(cast, experiment.cases),
        experiment.sandbox is not None,
        tuple(map(os.path.abspath, surroundings.hidden)),
    )
    _require_no_key(parcel, keys_of(cast, surroundings))
    return parcel


def identities_of(cast: TrialRunners, cases: Sequence[Case]) -> dict[str, str]:
    """Hashes of what decides results and is found on each machine, by a name for a person."""
    found = {f"a file that `{role}` names": identity for role, identity in _runner_identities(cast).items()}
    if any(check.type in ("hangman", "anagram") for case in cases for check in case.checks):
        found["the word list"] = digest(require_word_list())
    return found


def _runner_identities(cast: TrialRunners) -> dict[str, str]:
    runners = zip(_ROLES, (cast.runner, cast.judge, cast.adversary), strict=True)
    return {role: runner.traits.identity for role, runner in runners if runner}


def _require_no_repository(experiment: Experiment) -> None:
    if experiment.surroundings.conducted_by:
        raise ApexError(
            "A process cannot run on a cluster: its trials keep their state in the run's folder, "
            "where they can wait for a person.",
            _LOCALLY,
        )
    if experiment.spec.runner["kind"] == "widget":
        raise ApexError(
            "A widget cannot run on a cluster: its back end is set up in the repository, "
            "and a live widget shows one variant at a time.",
            _LOCALLY,
        )


def _require_no_local_paths(options: Node, experiment: Experiment) -> None:
    program = options.get("program")
    paths = [*options.get("readable").one_or_more(), *options.get("token_file").one_or_more()]
    for node in (*paths, *([program] if os.path.dirname(program.text("")) else [])):
        if _is_local(os.path.expanduser(node.text()), experiment):
            name = f"{node.keys[0]}.{node.keys[1]}"
            raise ApexError(f"`{name}` names {node.text()}, which cannot go to a worker.", _ON_EACH_WORKER)


def _is_local(path: str, experiment: Experiment) -> bool:
    """Any other path is looked for on the worker."""
    root = experiment.surroundings.root
    return not os.path.isabs(path) or bool(root and Path(os.path.normpath(path)).is_relative_to(root))


def _scripts(options: Node, experiment: Experiment) -> dict[str, Script]:
    """They keep their places relative to each other, so that one can import another."""
    paths = dict(_local_files(options, experiment))
    top = os.path.commonpath([path.parent for path in paths.values()]) if paths else ""
    return {
        word: Script(path.relative_to(top).as_posix(), _content(word, path), os.access(path, os.X_OK))
        for word, path in paths.items()
    }


def _local_files(options: Node, experiment: Experiment) -> Iterator[tuple[str, Path]]:
    variants = experiment.variants.values() if options.keys == ("runner",) else ()
    own = {name for variant in variants for name in variant.files}
    for word in read_command(options.get("command")):
        path = Path(os.path.abspath(experiment.surroundings.base / word))
        if word.removeprefix("./") not in own and os.path.isfile(path) and _is_local(word, experiment):
            yield word, path


def _content(word: str, path: Path) -> bytes:
    try:
        content = read_bytes(path)
    except (OSError, Unreadable) as error:
        raise ApexError(f"{word} cannot go to a worker: {error}.", _ON_EACH_WORKER) from None
    if secrets := find_secrets(text_or_none(content) or ""):
        raise ApexError(
            f"{word} holds a credential ({secrets[0].kind}), so it cannot go to a worker.",
            "Set the credential in each worker's environment, and name the variable under `secret_env`.",
        )
    return content


def _require_no_key(parcel: RunPackage, keys: Sequence[str]) -> None:
    secrets = [key.encode(errors="replace") for key in keys if len(key) >= _SHORTEST_KEY]
    parts: dict[str, Any] = {f"The case {case.id}": case for case in parcel.cases}
    parts |= {word: it for scripts in parcel.scripts.values() for word, it in scripts.items()}
    parts |= {"The skill's plugin or a neighbour": parcel.habitat, "The experiment file": parcel.spec}
    for name, part in parts.items() if secrets else ():
        if any(secret in pickle.dumps(part) for secret in secrets):
            raise ApexError(f"{name} holds one of the run's keys, so it cannot go to a worker.", "Remove it.")
