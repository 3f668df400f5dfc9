"""Any program as the subject, in a fresh folder that holds the variant's files and the case's."""

import json
import os
from pathlib import Path

from apex_refinery.common.child_process import CommandResult
from apex_refinery.common.files import file_hash
from apex_refinery.common.node import Node
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.checks import read_command
from apex_refinery.engine.runners.interface import (
    Estimate,
    InfrastructureError,
    RunnerContext,
    Task,
    ToolCall,
    Traits,
    TrialReply,
    read_variable_name,
)
from apex_refinery.engine.runners.options import read_existing_path
from apex_refinery.engine.sandbox.launcher import Launch
from apex_refinery.engine.trial import NOT_REPORTED, Usage
from apex_refinery.engine.values import as_text, digest, strict_json, to_json

_OPTIONS = ("kind", "command", "protocol", "deterministic", "timeout", "model", "settings", "reports")
_ACCESS = ("env", "secret_env", "readable", "max_tokens_per_trial", "max_cost_per_trial")
_REPORTS = {"skills": "skills_used", "tools": "tool_calls", "cost": "cost"}


class CommandRunner:
    def __init__(self, options: Node, context: RunnerContext) -> None:
        options.only(*_OPTIONS, *_ACCESS)
        self._launcher = context.launcher
        self._argv, scripts = _resolved(options.get("command"), context)
        self._readable = (
            *scripts,
            *(read_existing_path(item, context.base) for item in options.get("readable").items()),
        )
        self._speaks_json = options.get("protocol").choice(("json", "text"), "json") == "json"
        self._timeout = options.get("timeout").number(300, least=0.01)
        self._settings = options.get("settings").mapping()
        self._reports = [item.choice(_REPORTS) for item in options.get("reports").items()]
        if self._reports and not self._speaks_json:
            options.get("reports").fail("plain text cannot report these", "Use `protocol: json`.")
        key_names = tuple(map(read_variable_name, options.get("secret_env").items()))
        self._environment = {name: item.scalar() for name, item in options.get("env").pairs()}
        self._environment |= {name: context.environment.get(name, "") for name in key_names}
        tokens = options.get("max_tokens_per_trial").optional_integer()
        self._ceiling = Usage(tokens, 0, options.get("max_cost_per_trial").optional_number())
        self.traits = Traits(
            abilities=frozenset({"files", *self._reports}),
            model=options.get("model").text("") or None,
            deterministic=options.get("deterministic").flag(False),
            reads=("*",),
            key_names=key_names,
            starts_processes=True,
            identity=digest([file_hash(script) for script in scripts]),
        )

    def estimate(self, task: Task) -> Estimate:
        return Estimate(ceiling=self._ceiling)

    async def run(self, task: Task) -> TrialReply:
        stdin = self._request(task) if self._speaks_json else task.turns[-1].content
        files = {**task.variant.files, **task.files}
        launch = Launch(self._argv, self._timeout, stdin.encode(), files, task.variant.executable)
        outcome, written, deleted = await self._launcher.run(
            launch.replace(environment=self._environment, readable=self._readable)
        )
        output, log = (stream.decode(errors="replace") for stream in (outcome.stdout, outcome.stderr))
        reply = TrialReply(
            output.replace("\r\n", "\n"), outcome.seconds, files=written, log=log, deleted=deleted
        )
        if self._speaks_json:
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
            "files": sorted(task.files),
            "model": task.variant.model or self.traits.model,
            "settings": {**self._settings, **task.variant.settings},
            "agent": dict(task.agent),
        }
        return json.dumps(request) + "\n"

    def _parsed(self, reply: TrialReply, outcome: CommandResult) -> TrialReply:
        if outcome.exit_code:
            raise InfrastructureError(_exit_message(outcome), NOT_REPORTED)
        try:
            return self._with_answer(reply, Node(strict_json(reply.output)))
        except (ValueError, ValidationError) as error:
            reason = f'the command must print one JSON object such as {{"output": "..."}} ({error})'
            raise InfrastructureError(reason, NOT_REPORTED) from None

    def _with_answer(self, reply: TrialReply, answer: Node) -> TrialReply:
        counts = (
            answer.get("usage").get(f"{side}_tokens").optional_integer() for side in ("input", "output")
        )
        usage = Usage(next(counts), next(counts), answer.get("cost").optional_number())
        if answer.get("error").value:
            raise InfrastructureError(f"the command reported: {as_text(answer.get('error').value)}", usage)
        for key in ("output", *(_REPORTS[name] for name in self._reports)):
            if not answer.get(key).present:
                answer.get(key).fail("it is missing")
        calls = answer.get("tool_calls").items()
        return reply.replace(
            output=as_text(answer.get("output").value),
            usage=usage,
            tool_calls=tuple(ToolCall(call.get("name").text(), call.get("input").value) for call in calls),
            skills_used=answer.get("skills_used").texts(),
        )


def _exit_message(outcome: CommandResult) -> str:
    last_line = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"the command exited with {outcome.exit_code}: {last_line}".removesuffix(": ")


def _resolved(node: Node, context: RunnerContext) -> tuple[list[str], list[Path]]:
    """A word that names a variant's file means that copy. Other files are found from the experiment file."""
    own = {name for variant in context.variants for name in variant.files}
    argv, scripts = [], []
    for word in read_command(node):
        path = Path(os.path.abspath(context.base / word))
        if word.removeprefix("./") in own or not os.path.isfile(path):
            argv.append(word)
            continue
        for name in own:
            if path.as_posix().endswith(f"/{name}") and _is_copy(path, name, context):
                node.fail(
                    f"{word} is the live skill's file, which would shadow every variant", f"Write {name}."
                )
        argv.append(str(path))
        scripts.append(path)
    return argv, scripts


def _is_copy(path: Path, name: str, context: RunnerContext) -> bool:
    content = path.read_bytes().replace(b"\r\n", b"\n")
    return any(
        content == each.files[name].replace(b"\r\n", b"\n") for each in context.variants if name in each.files
    )
