"""All that a worker needs for a run's trials, and no key. What cannot travel is refused by name."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.redaction import find_secrets
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_bytes
from apex_refinery.common.validation import Texts, parse
from apex_refinery.engine.cases.case import PLAYER, Case
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.check_types.table import local_data
from apex_refinery.engine.preparation import Experiment, keys_of
from apex_refinery.engine.runners.interface import PluginContext, Variant
from apex_refinery.engine.sandbox.trial_folder import write_files
from apex_refinery.engine.scheduler.executor import TrialRunners
from apex_refinery.engine.spec import Spec
from apex_refinery.engine.values import digest, text_or_none
from apex_refinery.engine.verdicts.design import Design

_ROLES = ("runner", "judge", PLAYER)
_PATH_OPTIONS = ("readable", "token_file", "program")
_ON_EACH_WORKER = "Put it on every worker, outside the repository, and name it by its absolute path."
# A shorter key is a dummy for a local server, and can occur in any text.
_SHORTEST_KEY = 16


class PackedScript(Struct):
    """A file that a command names."""

    place: str
    content: bytes
    is_executable: bool


class RunPackage(Struct):
    spec: Spec
    design: Design
    variants: Mapping[str, Variant]
    cases: tuple[Case, ...]
    plugin_context: PluginContext | None
    # By role, then by the command's word.
    scripts: Mapping[str, Mapping[str, PackedScript]]
    # What `identities_of` must give on a worker too.
    identities: Mapping[str, str]
    starts_processes: bool
    # A worker may share this machine's disk. As text, because it may also run another system.
    hidden: tuple[str, ...]

    def unpacked(self, folder: Path) -> Spec:
        """Writes the scripts into `folder`, and points each command at those copies."""
        commands: dict[str, Any] = {}
        for role, scripts in self.scripts.items():
            files = {it.place: it.content for it in scripts.values()}
            write_files(folder / role, files, [it.place for it in scripts.values() if it.is_executable])
            options = getattr(self.spec, role)
            words = read_command(options["command"])
            argv = [str(folder / role / scripts[it].place) if it in scripts else it for it in words]
            commands[role] = {**options, "command": argv}
        return self.spec.replace(**commands)


def pack(experiment: Experiment) -> RunPackage:
    """Raises ApexError for an experiment that a worker could not play."""
    spec, variants, context = experiment.spec, experiment.variants, experiment.context
    runners = experiment.make_runners()
    if reason := runners.runner.traits.why_not_on_cluster:
        raise ApexError(reason, "Run it without --scheduler.")
    roles = {role: getattr(spec, role) for role in _runner_identities(runners)}
    for role, options in roles.items():
        _require_no_local_paths(role, options, experiment)
    package = RunPackage(
        spec,
        experiment.design,
        variants,
        experiment.cases,
        context.plugin_context,
        {role: _scripts(role, experiment) for role, it in roles.items() if it["kind"] == "command"},
        identities_of(runners, experiment.cases),
        experiment.sandbox is not None,
        tuple(map(os.path.abspath, context.hidden)),
    )
    _require_no_key(package, keys_of(runners, context))
    return package


def identities_of(runners: TrialRunners, cases: Sequence[Case]) -> dict[str, str]:
    """Hashes of what decides results and is found on each machine, each under a name for messages."""
    found = {
        f"a file that `{role}` names": identity for role, identity in _runner_identities(runners).items()
    }
    return found | {f"the {name}": digest(identity) for name, identity in local_data(cases).items()}


def _runner_identities(runners: TrialRunners) -> dict[str, str]:
    by_role = zip(_ROLES, (runners.runner, runners.judge, runners.player), strict=True)
    return {role: runner.traits.identity for role, runner in by_role if runner}


def _require_no_local_paths(role: str, options: Mapping[str, Any], experiment: Experiment) -> None:
    for key in _PATH_OPTIONS:
        for path in parse(options.get(key), Texts | None, role, key) or ():
            is_on_path = key == "program" and not os.path.dirname(path)
            if not is_on_path and _is_local(os.path.expanduser(path), experiment):
                raise ApexError(f"`{role}.{key}` names {path}, which cannot go to a worker.", _ON_EACH_WORKER)


def _is_local(path: str, experiment: Experiment) -> bool:
    """Whether only this machine has it. Any other path is looked for on the worker."""
    root = experiment.context.root
    return not os.path.isabs(path) or bool(root and Path(os.path.normpath(path)).is_relative_to(root))


def _scripts(role: str, experiment: Experiment) -> dict[str, PackedScript]:
    """Scripts keep their places relative to each other, so that one can import another."""
    paths = dict(_local_files(role, experiment))
    top = os.path.commonpath([path.parent for path in paths.values()]) if paths else ""
    return {
        word: PackedScript(path.relative_to(top).as_posix(), _content(word, path), os.access(path, os.X_OK))
        for word, path in paths.items()
    }


def _local_files(role: str, experiment: Experiment) -> Iterator[tuple[str, Path]]:
    variants = experiment.variants.values() if role == "runner" else ()
    own = {name for variant in variants for name in variant.files}
    for word in read_command(getattr(experiment.spec, role)["command"]):
        path = Path(os.path.abspath(experiment.context.base / word))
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


def _require_no_key(package: RunPackage, keys: Sequence[str]) -> None:
    secrets = [key.encode(errors="replace") for key in keys if len(key) >= _SHORTEST_KEY]
    parts: dict[str, Any] = {f"The case {case.id}": case for case in package.cases}
    parts |= {word: it for scripts in package.scripts.values() for word, it in scripts.items()}
    parts |= {
        "The skill's plugin or a neighbour": [
            package.plugin_context,
            *(it.plugin_context for it in package.variants.values()),
        ],
        "The experiment file": package.spec,
    }
    for name, part in parts.items() if secrets else ():
        if any(secret in pickle.dumps(part) for secret in secrets):
            raise ApexError(f"{name} holds one of the run's keys, so it cannot go to a worker.", "Remove it.")
