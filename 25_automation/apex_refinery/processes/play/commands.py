"""A task that a command does, in the sandbox. It reads the data as JSON, and prints what it sets."""

import os
from pathlib import Path

from apex_refinery.engine.runners.command import CommandRunner
from apex_refinery.engine.runners.interface import Estimate, RunnerContext, Task, TrialReply
from apex_refinery.engine.trial import NOTHING_USED
from apex_refinery.processes.model.bindings import CommandTask

SCRIPT_FILE = "script"
"""The file in the command's folder that holds a script task's own script."""


class CommandStep(CommandRunner):
    def __init__(self, task: CommandTask, context: RunnerContext) -> None:
        options = {"kind": "command", "command": task.command, "protocol": "text", "timeout": task.timeout}
        # Its files are those that the bindings list, so none is looked up beside the experiment file.
        super().__init__(options, context.replace(base=Path(os.devnull)))

    def estimate(self, task: Task) -> Estimate:
        return Estimate(NOTHING_USED, NOTHING_USED)

    async def run(self, task: Task) -> TrialReply:
        return (await super().run(task)).replace(usage=NOTHING_USED)
