"""The base of every agent runner. A trial gets a fresh home with the variant installed, and a gateway."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from apex_refinery.agents.runner import skills
from apex_refinery.agents.runner.conversation import AgentConversation, converse
from apex_refinery.agents.runner.gateway import Gateway, GatewayAddress
from apex_refinery.agents.runner.interface import AgentReport, AgentTrial, AgentTurn, Invocation
from apex_refinery.agents.runner.meter import TrialMeter
from apex_refinery.agents.runner.mocks import MockServers
from apex_refinery.agents.runner.options import AgentOptions, ModelService, read_login
from apex_refinery.agents.runner.outcome import explained_by, trial_reply
from apex_refinery.agents.runner.program import basic_launch
from apex_refinery.agents.runner.skills import InstalledSkills
from apex_refinery.common.validation import parse
from apex_refinery.engine.cases.case import DEFAULTS
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.abilities import AGENT_ABILITIES
from apex_refinery.engine.runners.interface import Estimate, RunnerContext, Task, Traits, TrialReply
from apex_refinery.engine.runners.prices import PriceList
from apex_refinery.engine.runners.scaffold import apart_from, run_scaffold, setup_of, stated_setup
from apex_refinery.engine.sandbox import trial_folder
from apex_refinery.engine.sandbox.launcher import TrialFolder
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
        self._launch = basic_launch(self.PROGRAM, self.PACKAGE, self.options, context, self._login)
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
        setup = setup_of(task)
        is_live, mocks = launcher.mode == "live", MockServers(setup.mocks)
        gateway = Gateway(self._login, meter, max_turns, is_live=is_live, mocks=mocks)
        try:
            async with gateway.serving(launcher.has_own_network) as address:
                launch = self._launch.replace(
                    timeout=options.timeout or self._launch.timeout,
                    files=task.folder_files,
                    model=address.listener,
                    read_only=["."] if task.evidence else setup.add_dirs,
                )

                def script(folder: TrialFolder) -> AgentConversation:
                    # Before the scaffold, which could leave links in the home.
                    trial = self._trial(folder.home, task, options, address, gateway)
                    invocation = self._prepare_home(trial, installed)
                    scaffolded.update(run_scaffold(setup, folder, launch))
                    direct = dict.fromkeys(("NO_PROXY", "no_proxy"), address.host)
                    variables = {**options.env, **setup.env, **invocation.environment, **direct}
                    ready = launch.replace(environment={name: str(it) for name, it in variables.items()})
                    read = partial(self.report, installed=installed)
                    return converse(folder, ready, invocation, task.turns, read)

                scaffolded: dict[str, bytes] = {}
                finished = await launcher.play(launch, script)
            return apart_from(scaffolded, trial_reply(finished, installed, options, gateway), launch)
        except InfrastructureError as error:
            raise explained_by(gateway, error) from None

    async def close(self) -> None:
        """The launcher belongs to the run, and a gateway to its trial."""

    def _abilities(self, service: ModelService) -> frozenset[str]:
        models = {variant.model or self.options.model for variant in self._context.variants}
        is_priced = service.has_prices or all(map(self._prices.knows, models or {self.options.model}))
        abilities = {*AGENT_ABILITIES, *self.ABILITIES}
        abilities |= {"cost"} if is_priced else set()
        return frozenset(abilities | ({"skills"} if self._takes_skills else set()))

    def _trial(
        self, home: Path, task: Task, options: AgentOptions, address: GatewayAddress, gateway: Gateway
    ) -> AgentTrial:
        parts = ["" if self._takes_skills else task.variant.instructions]
        parts += [turn.content for turn in task.turns if turn.role == "system"]
        parts += [setup_of(task).append_system_prompt]
        url = f"http://{address.host}:{address.port}"
        return AgentTrial(
            *(home, options, url, gateway.placeholder, self._login.uses_subscription),
            instructions="\n\n".join(filter(None, parts)),
            is_judge=self._is_judge,
            opens_files=bool(task.evidence),
            is_live=self._context.launcher.mode == "live",
            is_confined=probe().sandbox != "none",
            allowed_tools=stated_setup(task).allowed_tools or (),
            default_tools=task.agent.get(DEFAULTS, {}).get("allowed_tools"),
            mocks={name: url + path for path, name in gateway.mocks.names.items()},
        )

    def _prepare_home(self, trial: AgentTrial, installed: InstalledSkills) -> Invocation:
        folder = trial.home / (self.PLUGINS if installed.plugin else self.SKILLS)
        trial_folder.write_files(folder, installed.files, installed.executable)
        plugin = folder / skills.folder_name(installed.plugin) if installed.plugin else None
        invocation = self.invocation(trial.replace(plugin=plugin))
        settings = {name: text.encode() for name, text in invocation.home_files.items()}
        trial_folder.write_files(trial.home, settings, ())
        return invocation
