"""An agent runner's options, and the login that pays for its calls. The agent never holds the secret."""

import base64
import json
import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from msgspec import Meta

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_text
from apex_refinery.common.validation import (
    Count,
    Fields,
    MaybeBlank,
    Number,
    Positive,
    Scalar,
    Text,
    ValidationError,
    parse,
)
from apex_refinery.engine.cases.case import DEFAULTS
from apex_refinery.engine.runners.interface import RunnerContext, Task
from apex_refinery.engine.runners.options import BEARER_VARIABLE, Seconds, VariableName, read_base_url
from apex_refinery.engine.runners.prices import Price
from apex_refinery.engine.runners.scaffold import setup_of, stated_setup
from apex_refinery.engine.spec import explained

_LOGIN_OPTIONS = ("api_key_env", "auth_token_env", "token_env", "token_file")
_OPENAI_CLAIMS = "https://api.openai.com/auth"


class _ModelSettings(Fields):
    effort: MaybeBlank = ""


class AgentOptions(Fields):
    kind: str
    model: Text
    settings: _ModelSettings = _ModelSettings()
    program: MaybeBlank | None = None
    base_url: MaybeBlank | None = None
    api_key_env: VariableName | None = None
    auth_token_env: VariableName | None = None
    token_env: VariableName | None = None
    token_file: Text | None = None
    neighbours: bool = False
    readable: list[Text] = []
    env: dict[str, Scalar] = {}
    timeout: Seconds | None = None
    retries: Annotated[int, Meta(ge=0, le=limits.REQUEST_RETRIES)] = 4
    max_turns: Positive | None = None
    # None: `error`, but `grade` for a case whose format has a limit on turns, and grades what reached it.
    on_truncation: Literal["error", "grade"] | None = None
    prices: dict[str, Price] = {}
    max_tokens_per_trial: Count | None = None
    max_cost_per_trial: Number | None = None

    def for_trial(self, task: Task) -> Self:
        """What the case states comes first, then these options, then its format's defaults."""
        with explained():
            settings = parse(dict(task.variant.settings), _ModelSettings, "variants", "settings")
        case, usual = stated_setup(task), setup_of(task)
        grades_cut_off = "max_turns" in task.agent.get(DEFAULTS, {})
        return self.replace(
            model=task.variant.model or self.model,
            settings=settings if settings.effort else self.settings,
            timeout=case.timeout_seconds or self.timeout or usual.timeout_seconds,
            max_turns=case.max_turns or self.max_turns or usual.max_turns,
            on_truncation=self.on_truncation or ("grade" if grades_cut_off else "error"),
        )


class ModelService(Struct):
    url: str
    key_name: str = ""
    # Where a subscription's token works, if anywhere.
    subscription_url: str = ""
    # The keys that lead to that token in the agent's own login file.
    token_keys: Sequence[str] = ()
    token_hint: str = ""
    # Whether the agent packs its calls with zstd, which Python can unpack only from 3.14 on.
    takes_zstd: bool = False
    # Whether the agent knows its prices, and so reports a cost.
    has_prices: bool = False


class Login(Struct):
    url: str
    secret: str = ""
    uses_subscription: bool = False
    variable: str | None = None
    file: Path | None = None
    takes_zstd: bool = False
    # Whether the secret goes as a Bearer token, where the agent would send `x-api-key`.
    is_bearer: bool = False

    def headers(self, given: Mapping[str, str], placeholder: str) -> dict[str, str]:
        """The agent's own headers, with the secret in place of the placeholder."""
        headers = {
            name: value.replace(placeholder, self.secret)
            for name, value in given.items()
            if name != "chatgpt-account-id" and (self.secret or placeholder not in value)
        }
        if self.is_bearer and "x-api-key" in headers:
            del headers["x-api-key"]
            headers["authorization"] = f"Bearer {self.secret}"
        account = _chatgpt_account(self.secret) if self.uses_subscription else None
        return headers | ({"chatgpt-account-id": account} if account else {})


def read_login(options: AgentOptions, context: RunnerContext, service: ModelService) -> Login:
    given = [name for name in _LOGIN_OPTIONS if getattr(options, name)]
    if len(given) > 1:
        raise ValidationError((), f"{' and '.join(given)} exclude each other", "Keep one of them.")
    uses_subscription = bool(options.token_env or options.token_file)
    if uses_subscription and not service.subscription_url:
        reason = "this provider takes no subscription's token"
        raise ValidationError((given[0],), reason, "Use `api_key_env`.")
    vendor = service.subscription_url if uses_subscription else service.url
    url = read_base_url(options.base_url, vendor, "base_url")
    if options.token_file:
        file = (context.base / os.path.expanduser(options.token_file)).resolve()
        return Login(url, _token_in(file, service), True, file=file, takes_zstd=service.takes_zstd)
    # The vendor's usual key is sent to another host only if the options name it.
    usual = service.key_name if urlsplit(url)[:2] == urlsplit(vendor)[:2] else ""
    variable = str(options.api_key_env or options.auth_token_env or options.token_env or usual)
    secret = context.environment.get(variable, "").strip()
    is_bearer = bool(options.auth_token_env) or options.api_key_env == BEARER_VARIABLE
    return Login(url, secret, uses_subscription, variable or None, None, service.takes_zstd, is_bearer)


def new_placeholder() -> str:
    """Shaped like a ChatGPT token, because Pi takes that apart before it sends it."""
    claims = json.dumps({_OPENAI_CLAIMS: {"chatgpt_account_id": "none"}}).encode()
    return f"apex.{base64.b64encode(claims).decode()}.{secrets.token_hex(16)}"


def _token_in(file: Path, service: ModelService) -> str:
    remedy = f"Name a file that holds only the token, or the agent's own login file. {service.token_hint}"
    try:
        token = read_text(file).strip()
        if token.startswith("{"):
            token = reduce(getitem, service.token_keys, json.loads(token))
    except (OSError, Unreadable) as error:
        reason = f"{file} cannot be read: {getattr(error, 'strerror', error)}"
        raise ValidationError(("token_file",), reason, remedy) from None
    except (ValueError, KeyError, TypeError):
        token = ""
    if not (isinstance(token, str) and token.isascii() and token.isprintable() and token.split() == [token]):
        raise ValidationError(("token_file",), f"{file} holds no token", remedy)
    return token


def _chatgpt_account(token: str) -> str | None:
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return str(claims[_OPENAI_CLAIMS]["chatgpt_account_id"])
    return None
