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
    r"|specified (?:\w+ )?API usage limit|budget_exceeded"
)
_BAD_SETTING = re.compile(
    r"(?:unsupported|unknown)_parameter|unsupported_value|Unrecognized request argument"
    r"|Extra inputs are not permitted|is deprecated for this model|thinking\.type"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|Incorrect API key")
_UNKNOWN_MODEL = re.compile(r"not a valid model ID|Invalid model name|model_not_found")
# Gemini's field, and the sentence that it, OpenAI, Azure and Groq put in the message.
_DELAYS = (
    re.compile(r"retryDelay\W+([\d.]+s)"),
    re.compile(r"(?i)(?:retry|try again) (?:in|after) ((?:[\d.]+ ?(?:ms|s|m|h))+)"),
)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def usual_status(status: int, text: str) -> int:
    """Some servers have their own status for an empty account (402), a bad key (401) or no model (404)."""
    if status in (400, 422, 429):
        for wording, usual in ((_OUT_OF_CREDIT, 402), (_BAD_KEY, 401), (_UNKNOWN_MODEL, 404)):
            if wording.search(text):
                return usual
    return status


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
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        document = json.loads(text)
        # Gemini wraps it in a list.
        return str((document[0] if isinstance(document, list) else document)["error"]["message"])
    return text


def retry_after(headers: Mapping[str, str], text: str = "") -> float | None:
    """Seconds, or None where the server names no real wait, so that the usual pauses apply."""
    wait = _stated_wait(headers) or _wait_in(text)
    return min(wait, _A_YEAR) if 0 < wait < math.inf else None


def _wait_in(text: str) -> float:
    for found in filter(None, (pattern.search(text) for pattern in _DELAYS)):
        parts = re.findall(r"([\d.]+) ?(ms|s|m|h)", found[1].lower())
        with suppress(ValueError):
            return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    return 0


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
