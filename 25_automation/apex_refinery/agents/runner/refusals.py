"""The answers of a model's server after which no trial of an agent can work."""

import re
import time
from collections.abc import Mapping

from apex_refinery.agents.runner.options import Login
from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.runners.api_errors import error_message, is_flagged, retry_after, usual_status

_RESUME = "run the same command again to resume. Every finished trial is kept."


class ServerRefusal(Struct):
    halt: Halt
    # If false, the agent may try again, and the run halts only if it gives up.
    is_final: bool


def refusal(status: int, headers: Mapping[str, str], text: str, login: Login) -> ServerRefusal | None:
    """For a response that halts the whole run."""
    said = f"{login.url} answered HTTP {status}: {one_line(error_message(text), 200)}"
    status = usual_status(status, text)
    if status == 402:
        remedy = f"Add credit to the account or raise its limit, then {_RESUME}"
        return ServerRefusal(Halt(said, remedy), True)
    if status == 429:
        return _limit(headers, text, said)
    if status in (401, 403) and not is_flagged(status, text):
        source = login.variable or login.file or "the variable that `api_key_env` names"
        secret = "token (they expire)" if login.uses_subscription else "key"
        return ServerRefusal(Halt(said, f"Put a valid {secret} in {source}, then {_RESUME}"), status == 401)
    if status in (404, 405) or 300 <= status < 400:
        return ServerRefusal(Halt(said, "Check `base_url` and `model`."), status != 404)
    return None


def _limit(headers: Mapping[str, str], text: str, said: str) -> ServerRefusal:
    is_used_up = headers.get("anthropic-ratelimit-unified-status") == "rejected" or "usage_limit" in text
    wait = retry_after(headers, text) or 0
    stated = re.search(r'"resets_at":\s*(\d{1,10})\b', text)
    reset = headers.get("anthropic-ratelimit-unified-reset") or (stated[1] if stated else "")
    until = int(reset) if is_used_up and re.fullmatch(r"\d{1,10}", reset) else wait and time.time() + wait
    when = time.strftime("After %Y-%m-%d %H:%M UTC", time.gmtime(until)) if until else "Once it is lifted"
    message = f"The run is paused by a {'usage' if is_used_up else 'rate'} limit. {said}"
    return ServerRefusal(Halt(message, f"{when}, {_RESUME}"), is_used_up or wait > limits.RETRY_AFTER_SECONDS)
