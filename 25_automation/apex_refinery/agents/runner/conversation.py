"""One trial of an agent: its turns, played in one folder and home."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from apex_refinery.agents.runner.interface import Account, AgentTurn, Invocation, events_in
from apex_refinery.common.child_process import CommandResult
from apex_refinery.common.text import one_line
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.runners.interface import Halt
from apex_refinery.engine.sandbox.launcher import Launch, TrialFolder

Reader = Callable[[Sequence[AgentTurn]], Account]
_NO_START_REMEDY = (
    "Check the runner's options, and update the agent and Node. "
    "If it needs files in the home, list them under `readable`."
)


class Conversation(NamedTuple):
    account: Account
    turns: tuple[Message, ...] = ()
    seconds: float = 0.0
    log: str = ""


def converse(
    stage: TrialFolder, launch: Launch, invocation: Invocation, turns: Sequence[Message], read: Reader
) -> Conversation:
    """Ends at the first turn that gets no whole answer."""
    exchanges: list[AgentTurn] = []
    so_far = Conversation(Account())
    for prompt in prompts_of(turns):
        argv = [*launch.argv, *invocation.arguments, *(invocation.resume if exchanges else ())]
        outcome = stage.run(launch.replace(argv=argv, stdin=prompt.encode()))
        log = outcome.stderr.decode(errors="replace")
        exchanges.append(AgentTurn(prompt, list(events_in(outcome.stdout)), log))
        if outcome.exit_code and not exchanges[0].events:
            raise Halt(f"{launch.argv[0]} did not start: {_without_answer(outcome)}", _NO_START_REMEDY)
        account = _account(read, exchanges, outcome)
        said = (*so_far.turns, Message("user", prompt), Message("assistant", account.output))
        so_far = Conversation(account, said, so_far.seconds + outcome.seconds, so_far.log + log)
        if account.error or account.truncated:
            break
    return so_far


def prompts_of(turns: Sequence[Message]) -> Iterator[str]:
    """An agent cannot be handed words as its own, so a scripted exchange is quoted in the next prompt."""
    script = [turn for turn in turns if turn.role != "system"]
    quoted: list[str] = []
    for turn, following in zip(script, [*script[1:], None], strict=True):
        if turn.role == "user" and (following is None or following.role == "user"):
            earlier = "\n".join(["<earlier_conversation>", *quoted, "</earlier_conversation>\n\n"])
            yield (earlier if quoted else "") + turn.content
            quoted = []
        else:
            quoted.append(f"<{turn.role}>{turn.content}</{turn.role}>")


def _account(read: Reader, exchanges: Sequence[AgentTurn], outcome: CommandResult) -> Account:
    try:
        account = _well_typed(read(exchanges))
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        account = Account(error=_without_answer(outcome))
    if outcome.exit_code and not (account.error or account.truncated):
        return account.replace(error=_without_answer(outcome))
    return account


def _well_typed(account: Account) -> Account:
    """Readers hand on an event's fields as they are, and a newer agent may give one another type."""
    texts = [account.output, account.error or "", *account.skills]
    texts += [text for action in account.actions for text in (action.call.name, action.result)]
    if not all(isinstance(it, str) for it in texts):
        raise TypeError("a text is not text")
    if not all(it is None or 0 <= it < 1e18 for it in account.usage.as_tuple()):
        raise ValueError("a count is out of range")
    return account


def _without_answer(outcome: CommandResult) -> str:
    said = one_line(" ".join(outcome.stderr.decode(errors="replace").strip().split("\n")[-3:]))
    return f"it exited with {outcome.exit_code} and no answer that Apex can read: {said}".removesuffix(": ")
