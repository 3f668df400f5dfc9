"""Any program as the subject, in a fresh folder that holds the variant's files and the case's."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.child_process import CommandResult
from apex_refinery.common.files import file_hash
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import (
    Count,
    Fields,
    MaybeBlank,
    Number,
    Scalar,
    Text,
    Texts,
    ValidationError,
    parse,
)
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.abilities import COMMAND_ABILITIES
from apex_refinery.engine.runners.interface import Estimate, RunnerContext, Task, ToolCall, Traits, TrialReply
from apex_refinery.engine.runners.options import Seconds, VariableName, read_existing_path
from apex_refinery.engine.runners.scaffold import apart_from, run_scaffold, setup_of
from apex_refinery.engine.sandbox.launcher import Launch, TrialFolder
from apex_refinery.engine.trial import NOT_REPORTED, Usage
from apex_refinery.engine.values import as_text, digest, strict_json, to_json

# What a command can report, and the key of its answer that holds it.
_REPORTS = {"skills": "skills_used", "tools": "tool_calls", "cost": "cost"}


class _CommandOptions(Fields):
    kind: str
    command: Any = None
    protocol: Literal["json", "text"] = "json"
    deterministic: bool = False
    timeout: Seconds = 300
    model: MaybeBlank = ""
    settings: dict[str, Any] = {}
    reports: list[Literal["skills", "tools", "cost"]] = []
    env: dict[str, Scalar] = {}
    secret_env: list[VariableName] = []
    readable: list[Text] = []
    max_tokens_per_trial: Count | None = None
    max_cost_per_trial: Number | None = None

    def __post_init__(self) -> None:
        if self.reports and self.protocol == "text":
            raise ValidationError(("reports",), "plain text cannot report these", "Use `protocol: json`.")


class _ReportedTokens(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class _ReportedCall(Struct):
    name: Text
    input: Any = None
    result: Any = None


class _CommandAnswer(Struct):
    output: Any = None
    error: Any = None
    usage: _ReportedTokens = _ReportedTokens()
    cost: Number | None = None
    tool_calls: list[_ReportedCall] | None = None
    skills_used: Texts | None = None


class CommandRunner:
    def __init__(self, options: Mapping[str, Any], context: RunnerContext) -> None:
        self._options = parsed = parse(options, _CommandOptions)
        self._launcher = context.launcher
        argv, scripts = _resolved(read_command(parsed.command, "command"), context)
        listed = enumerate(parsed.readable)
        readable = [read_existing_path(path, context.base, "readable", index) for index, path in listed]
        key_names = tuple(map(str, parsed.secret_env))
        environment = {name: str(value) for name, value in parsed.env.items()}
        environment |= {name: context.environment.get(name, "") for name in key_names}
        self._launch = Launch(argv, parsed.timeout, environment=environment, readable=scripts + readable)
        self.traits = Traits(
            abilities=COMMAND_ABILITIES | set(parsed.reports),
            model=parsed.model or None,
            deterministic=parsed.deterministic,
            reads=("*",),
            key_names=key_names,
            starts_processes=True,
            identity=digest([file_hash(script) for script in scripts]),
        )

    def estimate(self, task: Task) -> Estimate:
        return Estimate(
            ceiling=Usage(self._options.max_tokens_per_trial, 0, self._options.max_cost_per_trial)
        )

    async def run(self, task: Task) -> TrialReply:
        speaks_json = self._options.protocol == "json"
        stdin = self._request(task) if speaks_json else task.turns[-1].content
        files = {**task.variant.files, **task.folder_files}
        launch = self._launch.replace(stdin=stdin.encode(), files=files, executable=task.variant.executable)
        setup = setup_of(task)
        variables = {name: str(value) for name, value in setup.env.items()}
        launch = launch.replace(environment={**launch.environment, **variables}, read_only=setup.add_dirs)

        def script(folder: TrialFolder) -> tuple[dict[str, bytes], CommandResult]:
            return run_scaffold(setup, folder, launch), folder.run(launch)

        (scaffolded, outcome), written, deleted = await self._launcher.play(launch, script)
        output, log = decode_output(outcome.stdout), decode_output(outcome.stderr)
        reply = TrialReply(
            output.replace("\r\n", "\n"), outcome.seconds, files=written, log=log, deleted=deleted
        )
        reply = apart_from(scaffolded, reply, launch)
        if speaks_json:
            return self._parsed(reply, outcome)
        # The command is the skill's own script, so its crash is the subject's failure.
        reply = reply.replace(output=reply.output.removesuffix("\n"))  # As a shell's `$(...)` would.
        return reply.replace(failure=_exit_message(outcome) if outcome.exit_code else None)

    async def close(self) -> None:
        """The launcher belongs to the run."""

    def _request(self, task: Task) -> str:
        request = {
            "prompt": task.turns[-1].content,
            "messages": to_json(task.turns),
            "instructions": task.variant.instructions,
            "instructions_file": task.variant.instructions_file,
            "skill": task.variant.skill if task.variant.files else None,
            "files": sorted(task.folder_files),
            "model": task.variant.model or self.traits.model,
            "settings": {**self._options.settings, **task.variant.settings},
            "agent": dict(task.agent),
        }
        return json.dumps(request) + "\n"

    def _parsed(self, reply: TrialReply, outcome: CommandResult) -> TrialReply:
        if outcome.exit_code:
            raise InfrastructureError(_exit_message(outcome), NOT_REPORTED)
        try:
            return self._with_answer(reply, parse(strict_json(reply.output), _CommandAnswer))
        except (ValueError, ValidationError) as error:
            reason = f'the command must print one JSON object such as {{"output": "..."}} ({error})'
            raise InfrastructureError(reason, NOT_REPORTED) from None

    def _with_answer(self, reply: TrialReply, answer: _CommandAnswer) -> TrialReply:
        usage = Usage(answer.usage.input_tokens, answer.usage.output_tokens, answer.cost)
        if answer.error:
            raise InfrastructureError(f"the command reported: {as_text(answer.error)}", usage)
        for key in ("output", *(_REPORTS[name] for name in self._options.reports)):
            if getattr(answer, key) is None:
                raise ValidationError((key,), "it is missing")
        return reply.replace(
            output=as_text(answer.output),
            usage=usage,
            tool_calls=tuple(
                ToolCall(call.name, call.input, None if call.result is None else as_text(call.result))
                for call in answer.tool_calls or ()
            ),
            skills_used=tuple(answer.skills_used or ()),
        )


def _exit_message(outcome: CommandResult) -> str:
    last_line = decode_output(outcome.stderr).strip().rpartition("\n")[2]
    return f"the command exited with {outcome.exit_code}: {last_line}".removesuffix(": ")


def _resolved(words: list[str], context: RunnerContext) -> tuple[list[str], list[Path]]:
    """A word that names a variant's file means that copy. Other files are found from the experiment file."""
    own = {name for variant in context.variants for name in variant.files}
    argv, scripts = [], []
    for word in words:
        path = Path(os.path.abspath(context.base / word))
        if word.removeprefix("./") in own or not os.path.isfile(path):
            argv.append(word)
            continue
        for name in own:
            if path.as_posix().endswith(f"/{name}") and _is_copy(path, name, context):
                reason = f"{word} is the live skill's file, which would shadow every variant"
                raise ValidationError(("command",), reason, f"Write {name}.")
        argv.append(str(path))
        scripts.append(path)
    return argv, scripts


def _is_copy(path: Path, name: str, context: RunnerContext) -> bool:
    content = path.read_bytes().replace(b"\r\n", b"\n")
    return any(
        content == each.files[name].replace(b"\r\n", b"\n") for each in context.variants if name in each.files
    )
