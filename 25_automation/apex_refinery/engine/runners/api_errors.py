"""What an error from a model's API means. Servers agree on statuses only roughly, so the text is read too."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from typing import Any

_A_YEAR = 365 * 24 * 3600
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|spend_limit|billing_|usage_limit_exceeded"
    r"|specified (?:\w+ )?API usage limit"
)
_BAD_SETTING = re.compile(
    r"(?:unsupported|unknown)_parameter|unsupported_value|Unrecognized request argument"
    r"|Extra inputs are not permitted|is deprecated for this model"
)


def is_out_of_credit(status: int, text: str) -> bool:
    """Both vendors answer 429 or 400 for an empty or capped account, and waiting does not help."""
    return status == 402 or (status in (400, 429) and bool(_OUT_OF_CREDIT.search(text)))


def is_bad_setting(status: int, text: str) -> bool:
    """Such as a temperature for a reasoning model. It would fail each trial alike."""
    return status in (400, 422) and bool(_BAD_SETTING.search(text))


def is_flagged(status: int, text: str) -> bool:
    """OpenRouter's moderation answers 403 for one input, and a halted run could never get past it."""
    return status == 403 and "flagged" in text


def status_within(document: Any) -> int | None:
    """OpenRouter sends 200 before it asks its provider, and the real status in the body."""
    with suppress(KeyError, TypeError):
        if (
            type(code := document["error"]["code"]) is int
            and 400 <= code < 600
            and not document.get("choices")
        ):
            return code
    return None


def error_message(text: str) -> str:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return str(json.loads(text)["error"]["message"])
    return text


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, or None where the server names no real wait, so that the usual pauses apply."""
    wait = _stated_wait(headers)
    return min(wait, _A_YEAR) if 0 < wait < math.inf else None


def _stated_wait(headers: Mapping[str, str]) -> float:
    """From OpenAI's `retry-after-ms` or the standard header, which may also be a date."""
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return 0
