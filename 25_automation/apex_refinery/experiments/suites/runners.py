"""What `--runner` and `--judge` name: a runner in the settings, a file, or `KIND:MODEL`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.paths import relative
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.experiments.definition import COMMON_KEYS, Definition, define, named_runners, read_file
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.suite_history import model_of
from apex_refinery.repository.workspace import Workspace

_DEFAULT = "default"
_COMPARISON_KEYS = ("objective", "guardrails", "grading", "target_cases", "rounds", "stopping")
_HOW_TO_NAME_ONE = (
    "Pass --runner KIND:MODEL, such as `--runner claude-code:sonnet`. For a server of your own, write "
    "`runner: {kind: openai, base_url: URL, model: NAME}` in a file, and pass --runner FILE."
)


class RunnerChoice(Struct):
    name: str
    """As it was typed."""
    definition: Definition
    file: str | None = None
    """From the root, if it is a file."""

    @property
    def key(self) -> str:
        """What its results are kept under, from whichever folder it is named."""
        return self.file or self.name

    @property
    def model(self) -> str | None:
        return model_of(self.definition.spec.runner)


class RunnerChoices:
    def __init__(
        self,
        workspace: Workspace,
        cwd: Path,
        typed: Sequence[str],
        judge: str | None,
        overrides: Mapping[str, Any],
    ) -> None:
        self._workspace, self._cwd, self._overrides = workspace, cwd, dict(overrides)
        if judge is not None:
            own = self._stated(judge)[0]
            self._overrides["judge"] = own.get("judge") or own.get("runner") or _DEFAULT
        self._read = {name: self._choice(name) for name in typed}
        self._typed = list({it.key: it for it in self._read.values()}.values())

    def of(self, subject: Subject) -> list[RunnerChoice]:
        """Those that were typed, or else the subject's default."""
        if self._typed:
            return self._typed
        name = self._default_name(subject)
        if name not in self._read:
            self._read[name] = self._choice(name)
        return [self._read[name]]

    def _default_name(self, subject: Subject) -> str:
        settings, named = self._workspace.repository.settings, named_runners(self._workspace)
        stated = settings.experiments.get("runner")
        if (own := kind_of(subject).default_runner) and own in named:
            return own
        if stated is not None:
            return stated if isinstance(stated, str) else _DEFAULT
        if len(names := list(settings.delegation.runners)) == 1:
            return names[0]
        remedy = f"Pass --runner with one of: {', '.join(names)}." if names else _HOW_TO_NAME_ONE
        raise ApexError("No runner is set, so there is nothing to run the cases on.", remedy)

    def _choice(self, name: str) -> RunnerChoice:
        own, text = self._stated(name)
        root, file = self._workspace.repository.root, (self._cwd / name).resolve() if text else None
        definition = define(
            self._workspace, own, file.parent if file else root, self._overrides, name if file else "", text
        )
        # The settings' defaults for experiments may ask another question than whether cases pass.
        plain = type(definition.spec)()
        spec = definition.spec.replace(**{key: getattr(plain, key) for key in _COMPARISON_KEYS})
        definition = definition.replace(spec=spec.replace(rounds=1, target_cases=()))
        return RunnerChoice(name, definition, relative(file, root) if file else None)

    def _stated(self, name: str) -> tuple[dict[str, Any], str]:
        """As keys of an experiment file, with that file's text if there is one."""
        named = named_runners(self._workspace)
        if name in named:
            return {"runner": name}, ""
        if "\0" not in name and (self._cwd / name).is_file():
            document, text = read_file(self._workspace, name, self._cwd)
            if not any(map(document.get, ("runner", "judge", "subject"))):
                raise ApexError(f"{name} has no `runner`.", _HOW_TO_NAME_ONE)
            # An experiment file can serve as one, without the keys about its own comparison.
            ignored = (*COMMON_KEYS, *_COMPARISON_KEYS) if "subject" in document else ()
            return {key: it for key, it in document.items() if key not in ignored}, text
        kind, _, model = name.partition(":")
        if model and len(kind) > 1:  # One letter is a drive on Windows.
            return {"runner": {"kind": kind, "model": model}}, ""
        known = f"Use one of: {', '.join(named)}. " if named else ""
        message = f"'{one_line(name, 200)}' is no file, and {layout.SETTINGS} names no such runner."
        raise ApexError(message, known + _HOW_TO_NAME_ONE)
