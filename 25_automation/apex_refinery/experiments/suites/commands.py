"""The command lines that a result offers."""

import shlex

from apex_refinery.experiments.suites.plans import SkillPlan, SuitePlan


def command_for(plan: SuitePlan, skill: SkillPlan, case: str | None = None) -> str:
    """Runs this skill, or one case of it, again as it ran here. It works from the same folder."""
    request, words = plan.request, ["apex", "test", skill.typed]
    options = {
        "--case": case,
        "--base": request.base,
        "--runner": skill.runner.name if request.runners else None,
        "--judge": request.judge,
    }
    for flag, value in options.items():
        if value is not None:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return shlex.join([*words, "--yes"])
