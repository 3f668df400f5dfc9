"""For each cause: what it is, what the agent should do about it, and what a person should."""

from collections.abc import Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.failures.diagnosis import Cause, FailureType
from apex_refinery.failures.retry.state import Attempt


class Advice(Struct):
    cause: str
    response: str
    approach: str
    action: str
    """For the person, on an escalation."""


_BY_CAUSE: dict[str | None, Advice] = {
    Cause.CODE_BUG: Advice(
        "a bug in the code",
        "Fix the logic, and leave the test as it is.",
        "Reproduce the failure alone, and trace the wrong value back to where it is made before you edit.",
        "Check that the task and the failing check ask for the same thing, then debug it or split the task.",
    ),
    Cause.MISSING_DEPENDENCY: Advice(
        "a missing import or dependency",
        "Add the import, or declare the dependency where the project lists them.",
        "Check the name's spelling and where it is defined. Prefer what the project already depends on.",
        "Install or declare the dependency, or say what to use instead.",
    ),
    Cause.TYPE_ERROR: Advice(
        "a type error",
        "Make the value and its declared type agree, without a cast or an ignore comment.",
        "Read the signatures on both sides of the error, and change the side that is wrong.",
        "Decide which type is right, and say so in the task.",
    ),
    Cause.ARCHITECTURE: Advice(
        "an architecture violation",
        "Move the code to the layer where it belongs, and leave the rule as it is.",
        "Read the rule that was broken. Pass the value in, or move the shared part to a lower layer.",
        "Say where the code belongs, or change the rule on purpose.",
    ),
    Cause.TEST_INFRASTRUCTURE: Advice(
        "the tests' own set-up",
        "Repair the fixture, mock or configuration, and leave the assertions as they are.",
        "Compare with a test that does run, and find what its set-up has that this one lacks.",
        "Run the verification by hand, and repair its set-up.",
    ),
    Cause.SCOPE: Advice(
        "the task's scope (too large, unclear, or in need of a change outside it)",
        "Do the part that the task asks for, and report what else is needed.",
        "Make the smallest change that meets the criteria first, and verify it before anything else.",
        "Split or clarify the task, or allow it more time.",
    ),
    Cause.FLAKY_TEST: Advice(
        "a flaky test (timing, order or shared state)",
        "Remove the race or the shared state. Add no sleep, rerun or skip.",
        "Run the test alone and several times, and wait on the condition instead of the clock.",
        "Run the test several times by hand, and make it deterministic.",
    ),
    Cause.MISSING_INFRASTRUCTURE: Advice(
        "missing infrastructure (a program, service or resource)",
        "If it is still missing, stop and report it. Do not mock it away.",
        "Run the verification first, to see whether it is there now.",
        "Install or start what the error names, or correct the command.",
    ),
    Cause.UNTOUCHED_CODE: Advice(
        "an error in code that the agent did not touch",
        "Leave that code alone, and report it if it still fails.",
        "Run the verification first, and check whether your own change causes the error there.",
        "Fix that code separately, or name its file in the task.",
    ),
    Cause.WEAKENED_CHECKS: Advice(
        "the checks were weakened instead of met",
        "Restore the tests and settings as they were, then fix the code.",
        "Treat the original tests as the specification. If one is wrong, report that and leave it.",
        "Review and restore the edits to the checks. If the task needs them, pass --allow-test-changes.",
    ),
}
# Where a log names no cause, these types say more than "a bug".
_BY_TYPE: dict[str | None, Advice] = {
    FailureType.LINT_ERROR: _BY_CAUSE[Cause.CODE_BUG].replace(
        cause="code that breaks a lint rule",
        response="Change the code, and leave the rule switched on.",
        approach="Read what the rule asks for, and fix every place that it reports.",
    ),
    FailureType.COVERAGE_FAILURE: _BY_CAUSE[Cause.CODE_BUG].replace(
        cause="code that no test runs",
        response="Add tests that assert its behaviour, and leave the threshold as it is.",
        approach="List the uncovered lines, and write a test for each branch among them.",
    ),
    FailureType.AGENT_ERROR: Advice(
        "the agent stopped before the task was done",
        "Finish the task from where the files now stand.",
        "Look at what is already done, then work in small steps and verify each.",
        "Run the agent's command by hand, and see why it stops.",
    ),
}
# Used in turn when the same cause recurs.
_FURTHER_APPROACHES = (
    "The last fix missed the cause. Undo it, list the assumptions behind it, and test each before you edit.",
    "Start again from the smallest example that fails, and solve it by a design that you have not tried.",
)


def advice_for(attempt: Attempt) -> Advice:
    specific = _BY_TYPE.get(attempt.type) if attempt.cause in (Cause.CODE_BUG, None) else None
    return specific or _BY_CAUSE.get(attempt.cause, _BY_CAUSE[Cause.CODE_BUG])


def next_approach(attempts: Sequence[Attempt]) -> str:
    advice = advice_for(attempts[-1])
    repeats = sum(advice_for(attempt) == advice for attempt in attempts[:-1])
    return _FURTHER_APPROACHES[(repeats - 1) % len(_FURTHER_APPROACHES)] if repeats else advice.approach


def hypothesis(attempts: Sequence[Attempt]) -> str:
    likely = f"The likely cause: {advice_for(attempts[-1]).cause}."
    if len(attempts) == 1:
        return likely
    if len({attempt.pattern for attempt in attempts}) == 1:
        return f"{likely} Every attempt ended in the same error, so none of them reached its cause."
    return f"{likely} The error changed between attempts, so there may be more than one fault."
