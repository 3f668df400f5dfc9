"""Which cases a run may leave out. It is worked out from settings: `check` takes no run's word for it."""

from collections.abc import Mapping

from apex_refinery.engine.cases.case import PLAYER, Case
from apex_refinery.engine.check_types.table import rubrics_of, why_not_gradable
from apex_refinery.engine.obstacles import obstacle_to_check, obstacles_to_input, stated_abilities
from apex_refinery.repository.named_runners import NamedRunners, Options
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.subject import Subject


def why_unrunnable(
    case: Case, subject: Subject | None, named: NamedRunners, used: Mapping[str, Options]
) -> str | None:
    """`used` is what played each role.

    What an author controls is no excuse: a weaker runner than the default, leaving out the named judge, a
    missing program, or a file of the skill that is in the way.
    """
    for role, is_needed in (("judge", rubrics_of(case)), (PLAYER, PLAYER in case.agent)):
        if is_needed and role not in used and not named.by_role[role]:
            return f"no {role} is named"
    runners = [used["runner"]] if "runner" in used else []
    if not runners or named.names("runner", runners[0]):
        runners += named.by_role["runner"][:1]
    reasons = [_beyond(runner, case, subject) for runner in runners]
    return reasons[0] if reasons and all(reasons) else why_not_gradable(case)


def _beyond(runner: Options, case: Case, subject: Subject | None) -> str | None:
    abilities = stated_abilities(runner, case) | (kind_of(subject).added_abilities if subject else set())
    of_checks = filter(None, (obstacle_to_check(check, abilities) for check in case.checks))
    return next((what for what, _ in (*obstacles_to_input(case, abilities), *of_checks)), None)
