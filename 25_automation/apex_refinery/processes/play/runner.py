"""A process as a runner: the experiment's runner does each agent task, and others answer for people."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Fields, ValidationError, parse, under
from apex_refinery.engine.cases.case import FIXTURES, PROCESS_INPUT, Case, user_turn
from apex_refinery.engine.runners.interface import (
    Estimate,
    RunnerContext,
    Task,
    Traits,
    TrialReply,
    TrialRunner,
    Variant,
)
from apex_refinery.engine.runners.registry import make_runner
from apex_refinery.engine.scheduler.multi_step import MultiStepSession
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.values import digest
from apex_refinery.processes.model.bindings import AgentTask, HumanTask, with_overrides
from apex_refinery.processes.model.placeholders import fill_prompt, placeholder_paths
from apex_refinery.processes.model.process import process_of
from apex_refinery.processes.play.case_input import ProcessCase
from apex_refinery.processes.play.commands import SCRIPT_FILE, CommandStep
from apex_refinery.processes.play.interactions import Interaction, participant_task
from apex_refinery.processes.play.visit_counts import most_visits

_TYPICAL_ANSWER = "word " * 240
_NOT_ON_CLUSTER = (
    "A process cannot run on a cluster: its trials keep their state in the run's folder, "
    "where they can wait for a person."
)


class ProcessSetup(Struct):
    """What a process needs besides its two files. Its hash is part of the runner's identity."""

    skills: Mapping[str, Variant]
    interactions: Mapping[str, Interaction]

    def runner(self, options: Mapping[str, Any], context: RunnerContext) -> "ProcessRunner":
        return ProcessRunner(options, context, self)


class _AgentCeilings(Fields, forbid_unknown_fields=False):
    """The options that matter for ceilings. The agents' runner checks them all."""

    kind: Any = None
    max_tokens: Any = None
    settings: dict[str, Any] = {}
    allowed_tools: Any = None


class ProcessRunner:
    def __init__(self, options: Mapping[str, Any], context: RunnerContext, setup: ProcessSetup) -> None:
        stated = parse(options, _AgentCeilings, "runner")
        self._skills, self.interactions = setup.skills, setup.interactions
        self._default_limit = stated.max_tokens or stated.settings.get("max_tokens")
        self._limits_tokens = stated.kind in ("openai", "anthropic", "command")
        tasks = [
            with_overrides(it, each)
            for each in context.variants
            for it in process_of(each).bindings.tasks.values()
        ]
        agents = [*map(self._agent, tasks)]
        self._agents = make_runner(options, context.replace(variants=agents), "runner")
        self.participants: Mapping[str, TrialRunner] = {
            key: make_runner(it.runner, context.replace(variants=()), "interactions", key, "runner")
            for key, it in setup.interactions.items()
            if it.runner
        }
        self._commands = {
            digest(it): CommandStep(it, context)
            for each in context.variants
            for it in process_of(each).bindings.commands.values()
        }
        self.helpers: Sequence[TrialRunner] = [*self.participants.values(), *self._commands.values()]
        self.traits = self._traits(setup)
        with under("runner"):
            self._require_tools_supported(stated, tasks)

    def estimate(self, task: Task) -> Estimate:
        return self._agents.estimate(task)

    async def run(self, task: Task) -> TrialReply:
        """One agent task, as `task_for` makes it."""
        return await self._agents.run(task)

    async def close(self) -> None:
        await self._agents.close()

    def task_for(self, task: AgentTask, prompt: str, files: Mapping[str, bytes]) -> Task:
        agent = self._agent(task)
        if "agent" in self._agents.traits.abilities:  # An agent sees only the files in its working folder.
            files = {**agent.other_files(["*"]), **files}
        # With no list Claude Code would get its usual tools. It may always read.
        tools = task.tools or (["Read"] if "allowed_tools" in self._agents.traits.abilities else [])
        return Task(agent, user_turn(prompt), files, {"allowed_tools": list(tools)} if tools else {})

    def command_for(
        self, id: str, variant: Variant, data: str, files: Mapping[str, bytes]
    ) -> tuple[TrialRunner, Task]:
        process = process_of(variant)
        own = {name: variant.files[name] for name in process.bindings.files}
        script = {SCRIPT_FILE: process.graph.elements[id].script.encode()}
        task = Task(Variant({**script, **own}, executable=variant.executable), user_turn(data), files)
        return self._commands[digest(process.bindings.commands[id])], task

    def calls(self, variants: Sequence[Variant], cases: Sequence[Case]) -> dict[str, list[Estimate]]:
        """The worst case: every task runs, and every loop reaches its `max_visits`."""
        found: dict[str, list[Estimate]] = {}
        for role, estimate in (call for it in variants for case in cases for call in self._calls(it, case)):
            found.setdefault(role, []).append(estimate)
        return found

    def open_session(
        self, folder: Path, scrubber: Scrubber, log: Callable[[dict[str, Any]], None]
    ) -> MultiStepSession:
        # Late, because it loads SpiffWorkflow, which is slow and optional.
        from apex_refinery.processes.play.session import ProcessSession

        return ProcessSession(self, folder, scrubber, log)

    def _calls(self, variant: Variant, case: Case) -> Iterator[tuple[str, Estimate]]:
        process = process_of(variant)
        visits = most_visits(process, ProcessCase.of(case))
        for id, step in process.bindings.steps.items():
            if not isinstance(step, AgentTask | HumanTask):
                continue
            prompt = fill_prompt(step.prompt, {"input": case.prompt})
            prompt += _TYPICAL_ANSWER * sum(path != "input" for path in placeholder_paths(step.prompt))
            if isinstance(step, AgentTask):
                task = self.task_for(with_overrides(step, variant), prompt, case.files)
                made = [("process", self.estimate(task))]
            else:
                personas = self.interactions[step.key].personas[: step.voters]
                asked = (participant_task(it, prompt, step.options) for it in personas)
                made = [("participant", self.participants[step.key].estimate(it)) for it in asked]
            yield from made * visits[id]

    def _agent(self, task: AgentTask) -> Variant:
        """Its instructions are its identity, then each of its skills."""
        skills = {name: self._skills[name] for name in task.skills}
        text = "\n\n".join(
            filter(None, [task.identity.strip(), *(it.instructions for it in skills.values())])
        )
        own = {f"skills/{it.skill}/": it for it in skills.values()}
        files = {
            place + name: data for place, it in own.items() for name, data in it.other_files(["*"]).items()
        }
        executable = frozenset(place + name for place, it in own.items() for name in it.executable)
        # The empty front matter keeps an identity that starts with `---` from being read as front matter.
        files["agent.md"] = f"---\n---\n{text}".encode()
        return Variant(files, "agent.md", executable, model=task.model, settings=self._capped_settings(task))

    def _capped_settings(self, task: AgentTask) -> Mapping[str, Any]:
        """If the task sets no token limit, the runner's own is capped at the ceiling."""
        most = task.ceiling.max_tokens
        if not (most and self._limits_tokens) or "max_tokens" in task.settings:
            return task.settings
        return {**task.settings, "max_tokens": min(most, self._default_limit or most)}

    def _traits(self, setup: ProcessSetup) -> Traits:
        own, modes = self._agents.traits, {it.mode for it in self.interactions.values()}
        return own.replace(
            abilities=own.abilities & {"cost", "tools"} | {"files", FIXTURES, PROCESS_INPUT},
            deterministic=own.deterministic and modes <= {"scripted"} and not self._commands,
            starts_processes=own.starts_processes or bool(self._commands),
            why_not_on_cluster=_NOT_ON_CLUSTER,
            identity=digest([own.identity, setup]),
        )

    def _require_tools_supported(self, options: _AgentCeilings, tasks: Sequence[AgentTask]) -> None:
        abilities = self._agents.traits.abilities
        if options.allowed_tools is not None:
            reason = "it would bypass the tasks' ceilings"
            raise ValidationError(("allowed_tools",), reason, "Give each task its `tools`.")
        takes_tools = "allowed_tools" in abilities or options.kind == "command"
        for task in (it for it in tasks if it.tools and not takes_tools):
            able = " or ".join(f"`{name}`" for name, it in AGENTS.items() if it.takes_tool_list)
            remedy = f"Use the {able} or `command` runner, or take `tools` from the task."
            raise ApexError(f"This runner cannot give a task the tool {task.tools[0]}.", remedy)
