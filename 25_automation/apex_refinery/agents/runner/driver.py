"""The base of every agent runner. A trial gets a fresh home with the variant installed, and a gateway."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from apex_refinery.agents.runner import skills
from apex_refinery.agents.runner.conversation import Conversation, converse
from apex_refinery.agents.runner.gateway import Gateway, GatewayAddress
from apex_refinery.agents.runner.interface import AgentReport, AgentTrial, AgentTurn, Invocation
from apex_refinery.agents.runner.meter import TrialMeter
from apex_refinery.agents.runner.options import AgentOptions, CaseLimits, ModelService, read_login
from apex_refinery.agents.runner.outcome import explained_by, trial_reply
from apex_refinery.agents.runner.skills import InstalledSkills
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.validation import ValidationError, parse
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.interface import Estimate, RunnerContext, Task, Traits, TrialReply
from apex_refinery.engine.runners.options import read_existing_path
from apex_refinery.engine.runners.prices import PriceList
from apex_refinery.engine.sandbox import trial_folder
from apex_refinery.engine.sandbox.confinement import needed_by
from apex_refinery.engine.sandbox.launcher import Launch, TrialFolder
from apex_refinery.engine.sandbox.policy import probe
from apex_refinery.engine.trial import Usage
from apex_refinery.engine.values import digest

Options = TypeVar("Options", bound=AgentOptions)


class AgentRunner(ABC, Generic[Options]):
    PROGRAM: ClassVar[str]
    PACKAGE: ClassVar[str]
    OPTIONS: type[Options]
    # In addition to those that every agent has.
    ABILITIES: ClassVar[tuple[str, ...]] = ()
    # Where skills and plugins are installed, in the trial's home.
    SKILLS: ClassVar[str] = ".agents/skills"
    PLUGINS: ClassVar[str] = ".agents/skills"
    # If false, the gateway enforces `max_turns`.
    LIMITS_ITS_TURNS: ClassVar[bool] = False

    def __init__(self, options: Mapping[str, Any], context: RunnerContext) -> None:
        self._context, self._is_judge = context, not context.variants
        self.options = parse(options, self.OPTIONS)
        self._login = read_login(self.options, context, service := self.service())
        self._prices = PriceList(self._login.url, self.options.prices)
        self._launch = self._basic_launch()
        self._takes_skills = any(map(skills.is_skill, context.variants))
        self.traits = Traits(
            abilities=self._abilities(service),
            model=self.options.model,
            reads=("*",),
            key_names=(self._login.variable,) if self._login.variable else (),
            starts_processes=True,
            identity=digest(context.plugin_context),
            key_remedy=self.key_remedy(),
            other_keys=(self._login.secret,) if self._login.file else (),
        )

    @abstractmethod
    def service(self) -> ModelService: ...

    @abstractmethod
    def invocation(self, trial: AgentTrial) -> Invocation: ...

    @abstractmethod
    def report(self, turns: Sequence[AgentTurn], installed: InstalledSkills) -> AgentReport:
        """May raise LookupError or TypeError if the events are not as expected."""

    def key_remedy(self) -> str:
        return f"Set it, then run again. {self.service().token_hint}".strip()

    def estimate(self, task: Task) -> Estimate:
        options = self.options.for_trial(task)
        return Estimate(ceiling=Usage(options.max_tokens_per_trial, 0, options.max_cost_per_trial))

    async def run(self, task: Task) -> TrialReply:
        options, launcher = self.options.for_trial(task), self._context.launcher
        plugin = task.variant.plugin_context or self._context.plugin_context
        installed = skills.installation(task.variant, plugin) if self._takes_skills else InstalledSkills()
        max_turns = None if self.LIMITS_ITS_TURNS else options.max_turns
        meter = TrialMeter(self._prices, options.model, task.meter, self.estimate(task).ceiling)
        gateway = Gateway(self._login, meter, max_turns, is_live=launcher.mode == "live")
        try:
            async with gateway.serving(launcher.has_own_network) as address:
                launch = self._launch.replace(
                    timeout=options.timeout,
                    files=task.folder_files,
                    model=address.listener,
                    is_read_only=bool(task.evidence),
                )

                def script(folder: TrialFolder) -> Conversation:
                    trial = self._trial(folder.home, task, options, address, gateway.placeholder)
                    invocation = self._prepare_home(trial, installed)
                    direct = dict.fromkeys(("NO_PROXY", "no_proxy"), address.host)
                    ready = launch.replace(environment={**options.env, **invocation.environment, **direct})
                    return converse(
                        folder, ready, invocation, task.turns, lambda it: self.report(it, installed)
                    )

                finished = await launcher.play(launch, script)
            return trial_reply(finished, installed, options, gateway)
        except InfrastructureError as error:
            raise explained_by(gateway, error) from None

    async def close(self) -> None:
        """The launcher belongs to the run, and a gateway to its trial."""

    def _program(self) -> tuple[Path, list[Path]]:
        """The program's path, and the paths that it must read to start in a sandbox."""
        options, context = self.options, self._context
        search = context.environment.get("PATH", os.defpath)
        wanted = os.path.expanduser(self.PROGRAM if options.program is None else options.program)
        found = shutil.which(context.base / wanted if os.path.dirname(wanted) else wanted, path=search)
        if not found:
            raise ValidationError(
                ("kind" if options.program is None else "program",),
                f"`{wanted}` is not installed, or not on PATH",
                f"Install it with `npm install --global {self.PACKAGE}`, or give its path as `program`.",
            )
        link = Path(os.path.abspath(found))
        # A version manager's shim goes by the name under which it is called.
        path = link if link.parent.name == "shims" else link.resolve()
        packages = [folder for folder in path.parents if folder.name == "node_modules"][-1:]
        node = shutil.which("node", path=search)
        return path, [*packages, *needed_by([link, *([Path(os.path.abspath(node))] if node else [])])]

    def _basic_launch(self) -> Launch:
        options, context = self.options, self._context
        program, needed = self._program()
        needed += [
            read_existing_path(it, context.base, "readable", n) for n, it in enumerate(options.readable)
        ]
        # The home is always hidden, but these variables can move an agent's settings and logins out of it.
        moved = (context.environment.get(agent.home_variable) for agent in AGENTS.values())
        hidden = [Path(folder).resolve() for folder in moved if folder]
        hidden += [self._login.file] if self._login.file else []
        return Launch([str(program)], options.timeout, readable=needed, hidden=hidden)

    def _abilities(self, service: ModelService) -> frozenset[str]:
        models = {variant.model or self.options.model for variant in self._context.variants}
        is_priced = service.has_prices or all(map(self._prices.knows, models or {self.options.model}))
        abilities = {"agent", "files", "tools", "max_turns", "timeout_seconds", "metered", *self.ABILITIES}
        abilities |= {"cost"} if is_priced else set()
        return frozenset(abilities | ({"skills"} if self._takes_skills else set()))

    def _trial(
        self, home: Path, task: Task, options: AgentOptions, address: GatewayAddress, key: str
    ) -> AgentTrial:
        parts = ["" if self._takes_skills else task.variant.instructions]
        parts += [turn.content for turn in task.turns if turn.role == "system"]
        url = f"http://{address.host}:{address.port}"
        return AgentTrial(
            *(home, options, url, key, self._login.uses_subscription),
            instructions="\n\n".join(filter(None, parts)),
            is_judge=self._is_judge,
            opens_files=bool(task.evidence),
            is_live=self._context.launcher.mode == "live",
            is_confined=probe().sandbox != "none",
            allowed_tools=CaseLimits.of(task).allowed_tools,
        )

    def _prepare_home(self, trial: AgentTrial, installed: InstalledSkills) -> Invocation:
        folder = trial.home / (self.PLUGINS if installed.plugin else self.SKILLS)
        trial_folder.write_files(folder, installed.files, installed.executable)
        plugin = folder / skills.folder_name(installed.plugin) if installed.plugin else None
        invocation = self.invocation(trial.replace(plugin=plugin))
        settings = {name: text.encode() for name, text in invocation.home_files.items()}
        trial_folder.write_files(trial.home, settings, ())
        return invocation
