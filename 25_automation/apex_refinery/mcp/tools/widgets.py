"""Looking at chat widgets, playing them, and proposing instructions. No tool here patches one."""

from typing import Annotated, Literal, TypedDict, Unpack

from apex_refinery.delegation import widgets
from apex_refinery.deployment import looking, proposing
from apex_refinery.deployment.looking import Address, Listed, Played, Shown
from apex_refinery.mcp.tool import SPENDS, Call, Effects, Tool
from apex_refinery.proposals.improve import Filed
from apex_refinery.widgets.conversation import read_conversation

_Env = Annotated[str | None, "An environment in apex.yaml. Not needed where there is only one."]
_Id = Annotated[str, "The widget's id, or its title."]
_ASKS_THE_BACK_END = Effects(read_only=True, idempotent=True, open_world=True)


class _Turn(TypedDict):
    role: Literal["user", "assistant"]
    body: str


class _Grounds(TypedDict, total=False):
    evidence: Annotated[list[str], "Quotes from conversations that show the failure."]
    root_cause: str
    patch_summary: str
    regression_test: Annotated[str, "How to tell that it does not happen again."]
    no_regression_test: Annotated[str, "The reason why no test applies."]
    verify: Annotated[list[str], "Steps for a reviewer."]


def list_widgets(call: Call, site: str, env: _Env = None) -> Listed:
    """List a site's chat widgets, with the system-wide ones, and say which have drifted."""
    return looking.list_widgets(widgets.vetted(call.folder, call.notify).root, env, site, call.notify)


def show_widget(call: Call, site: str, id: _Id, env: _Env = None) -> Shown:
    """A chat widget as it is deployed, and any drift. The other tools take its `subject` as a skill."""
    return looking.show(widgets.vetted(call.folder, call.notify).root, Address(env, site, id), call.notify)


def play_widget(
    call: Call,
    site: str,
    id: _Id,
    conversation: Annotated[list[_Turn], "Oldest first, and ending on a user's turn."],
    env: _Env = None,
) -> Played:
    """One reply from a widget's own instructions and model. It counts as a trial of the allowance."""
    return widgets.play(call.folder, Address(env, site, id), read_conversation(conversation), call.notify)


def propose_widget_instructions(
    call: Call,
    site: str,
    id: _Id,
    instructions: Annotated[str, "The whole new text."],
    expect: Annotated[str, "The `hash` that show_widget gave."],
    failure: Annotated[str, "What went wrong."],
    env: _Env = None,
    **grounds: Unpack[_Grounds],
) -> Filed:
    """File new instructions as a proposal. Only promote_proposal patches, once a person has approved it."""
    root, content = widgets.vetted(call.folder, call.notify).root, {"failure": failure, **grounds}
    filed = proposing.propose(root, Address(env, site, id), instructions, content, call.notify, expect=expect)
    return filed._replace(files={}, views=())


TOOLS = (
    Tool(list_widgets, _ASKS_THE_BACK_END),
    Tool(show_widget, _ASKS_THE_BACK_END),
    Tool(play_widget, SPENDS),
    Tool(propose_widget_instructions, Effects(idempotent=True, open_world=True)),
)
