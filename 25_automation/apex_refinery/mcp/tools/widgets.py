"""Looking at chat widgets, playing them, and proposing instructions. No tool here patches one."""

from typing import Annotated, Literal, TypedDict, Unpack

from apex_refinery.changes.proposals.improve import FiledRecord
from apex_refinery.mcp.delegation import allowance, provenance
from apex_refinery.mcp.tool import SPENDS, Effects, Tool, ToolContext
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.workspace import open_workspace
from apex_refinery.widgets import proposal, queries
from apex_refinery.widgets.conversation import read_conversation
from apex_refinery.widgets.queries import PlayedWidget, ShownWidget, WidgetAddress, WidgetList

_Env = Annotated[str | None, "An environment in apex.yaml. Not needed where there is only one."]
_Id = Annotated[str, "The widget's id, or its title."]
_READS_THE_BACK_END = Effects(read_only=True, idempotent=True, open_world=True)


class _TurnInput(TypedDict):
    role: Literal["user", "assistant"]
    body: str


class _WidgetProposalInput(TypedDict, total=False):
    evidence: Annotated[list[str], "Quotes from conversations that show the failure."]
    root_cause: str
    patch_summary: str
    regression_test: Annotated[str, "How to tell that it does not happen again."]
    no_regression_test: Annotated[str, "The reason why no test applies."]
    verify: Annotated[list[str], "Steps for a reviewer."]


def list_widgets(call: ToolContext, site: str, env: _Env = None) -> WidgetList:
    """List a site's chat widgets, with the system-wide ones, and say which have drifted."""
    return queries.list_widgets(_trusted(call).root, env, site, call.notify)


def show_widget(call: ToolContext, site: str, id: _Id, env: _Env = None) -> ShownWidget:
    """A chat widget as it is deployed, and any drift. The other tools take its `subject` as a skill."""
    return queries.show(_trusted(call).root, WidgetAddress(env, site, id), call.notify)


def play_widget(
    call: ToolContext,
    site: str,
    id: _Id,
    conversation: Annotated[list[_TurnInput], "Oldest first, and ending on a user's turn."],
    env: _Env = None,
) -> PlayedWidget:
    """One reply from a widget's own instructions and model. It counts as a trial of the allowance."""
    turns, repository = read_conversation(conversation), _trusted(call)
    with allowance.single_play(repository):
        return queries.play(repository.root, WidgetAddress(env, site, id), turns, None, call.notify)


def propose_widget_instructions(
    call: ToolContext,
    site: str,
    id: _Id,
    instructions: Annotated[str, "The whole new text."],
    expect: Annotated[str, "The `hash` that show_widget gave."],
    failure: Annotated[str, "What went wrong."],
    env: _Env = None,
    **details: Unpack[_WidgetProposalInput],
) -> FiledRecord:
    """File new instructions as a proposal. Only promote_proposal patches, once a person has approved it."""
    address, content = WidgetAddress(env, site, id), {"failure": failure, **details}
    filed = proposal.propose(_trusted(call).root, address, instructions, content, call.notify, expect=expect)
    return filed.replace(files={}, views=())


def _trusted(call: ToolContext) -> Repository:
    """An environment can name any host and command, so it must be one that a person has committed."""
    with open_workspace(call.folder, call.notify) as workspace:
        provenance.require_committed_settings(workspace)
        return workspace.repository


TOOLS = (
    Tool(list_widgets, _READS_THE_BACK_END),
    Tool(show_widget, _READS_THE_BACK_END),
    Tool(play_widget, SPENDS),
    Tool(propose_widget_instructions, Effects(idempotent=True, open_world=True)),
)
