"""How an agent's trial ended, from what the agent says and what its gateway saw."""

from apex_refinery.agents.runner.conversation import AgentConversation
from apex_refinery.agents.runner.gateway import Gateway
from apex_refinery.agents.runner.interface import AgentReport
from apex_refinery.agents.runner.options import AgentOptions
from apex_refinery.agents.runner.skills import InstalledSkills
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.engine.sandbox.launcher import Finished
from apex_refinery.engine.trial import NOT_REPORTED, Usage

_CUT_OFF = "it was cut off at `max_turns` or a token limit: raise that, or set `on_truncation: grade`"


def trial_reply(
    finished: Finished[AgentConversation], installed: InstalledSkills, options: AgentOptions, gateway: Gateway
) -> TrialReply:
    """Raises InfrastructureError, which `explained_by` may know better."""
    conversation, report = finished.outcome, finished.outcome.report
    usage = _usage(gateway, report.usage)
    truncated = report.truncated or gateway.is_out_of_turns
    if gateway.meter.stop or (gateway.refused and gateway.refused.is_final):
        raise InfrastructureError("a call of the model was refused", usage)
    if not gateway.mocks.violation and (fault := _fault(report, truncated, options, gateway)):
        raise InfrastructureError(fault, usage)
    calls = tuple(action.call.replace(result=action.result) for action in report.actions)
    used = installed.used(report.skills, report.actions)
    reply = TrialReply(report.output, conversation.seconds, usage, finished.written, calls, used, truncated)
    return reply.replace(
        conversation=conversation.messages,
        log=conversation.log,
        deleted=finished.deleted,
        skill_lay_apart=True,
        failure=gateway.mocks.violation,
    )


def _fault(report: AgentReport, truncated: bool, options: AgentOptions, gateway: Gateway) -> str | None:
    if option := gateway.meter.limit_reached:
        return f"it was ended at `{option}`: raise that, or leave it out"
    if report.error and not gateway.is_out_of_turns:
        return f"the agent failed: {report.error}"
    for failure in gateway.failed_threads.values():
        return f"a subagent's call of the model failed: {failure}"
    return _CUT_OFF if truncated and options.on_truncation == "error" else None


def explained_by(gateway: Gateway, error: InfrastructureError) -> Exception:
    """The budget and the server say more surely than the agent whether the whole run must wait."""
    cause = gateway.meter.stop or (gateway.refused.halt if gateway.refused else error)
    if isinstance(cause, InfrastructureError | Halt):
        cause.usage = _usage(gateway, error.usage)
    return cause


def _usage(gateway: Gateway, stated: Usage) -> Usage:
    """The agent does not know of its tools' calls. Its own figure serves for a model that has no price."""
    used = gateway.meter.used
    if gateway.meter.has_gaps and not used.tokens:
        return NOT_REPORTED
    return used.replace(cost=stated.cost) if used.cost is None else used
