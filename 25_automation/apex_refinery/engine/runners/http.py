"""Posting JSON to a model's API: time-outs, rate limits and retries."""

import asyncio
import json
import random
import time
from collections.abc import Mapping
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.http import DeadlinePassed, HttpClient, HttpError, ResponseTooLarge, Unreachable
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.runners import api_errors
from apex_refinery.engine.trial import NOT_REPORTED

_SET_UP_REMEDIES = {
    401: "Put a valid key in the variable that `api_key_env` names, then run again to resume.",
    402: "Add credit to the account or raise its limit, then run again to resume.",
    403: "Use a key that may call this model, then run again to resume.",
    404: "Check `base_url` and `model`.",
    405: "Check `base_url`.",
    407: "Put a valid login in the proxy's address, then run again to resume.",
}


class _Retry(Exception):
    def __init__(self, final: Exception, first_pause: float = 0.25, wait: float | None = None) -> None:
        self.final, self.first_pause, self.wait = final, first_pause, wait


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float, retries: int) -> None:
        self._url, self._retries, self._client = url, retries, HttpClient(url, timeout)
        self._headers = {**headers, "Content-Type": "application/json"}
        self._not_before = 0.0

    async def post(self, body: Mapping[str, Any]) -> tuple[Any, float]:
        """The reply's JSON, and the seconds that its last attempt took."""
        data, attempt = json.dumps(body).encode(), 0
        while True:
            while (wait := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            try:
                return await self._attempt(data)
            except _Retry as retry:
                # A limit belongs to the account, so every trial waits.
                self._not_before = max(self._not_before, time.monotonic() + (retry.wait or 0))
                if attempt == self._retries:
                    raise retry.final from None
                if retry.wait is None:
                    await asyncio.sleep(min(retry.first_pause * 2**attempt, 30) * random.uniform(0.5, 1))
            attempt += 1

    async def close(self) -> None:
        await self._client.aclose()

    async def _attempt(self, data: bytes) -> tuple[Any, float]:
        try:
            self._client.open()
        except Unreachable as error:
            raise halt_for(error) from None
        started = time.monotonic()
        try:
            response = await self._client.send("POST", self._url, data=data, headers=self._headers)
        except Unreachable as error:
            raise _Retry(halt_for(error)) from None
        except (DeadlinePassed, ResponseTooLarge) as error:
            # Not retried: the server may still be working, and charging for it.
            raise InfrastructureError(str(error), NOT_REPORTED) from None
        except HttpError as error:
            raise _Retry(InfrastructureError(str(error))) from None
        document = _parsed(response.content) if response.status == 200 else None
        if (status := api_errors.status_within(document) or response.status) == 200:
            return document, time.monotonic() - started
        raise _failure(status, response.headers, response.text, self._url)


def halt_for(error: Unreachable) -> Halt:
    return Halt(str(error), f"{error.remedy}, then run again to resume.")


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise InfrastructureError("the server's reply is not JSON", NOT_REPORTED) from None


def _failure(status: int, headers: Mapping[str, str], text: str, url: str) -> Exception:
    message = f"HTTP {status}: {api_errors.error_message(text)}"
    if remedy := _remedy(status, text):
        return Halt(f"{url} answered {message}", remedy)
    is_temporary = status >= 500 or status in (408, 409, 429)
    if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), is_temporary):
        return InfrastructureError(message)
    wait = api_errors.retry_after(headers, text)
    if wait is not None and wait > limits.RETRY_AFTER_SECONDS:
        return Halt(f"{url} asks for a wait of {wait:,.0f} seconds ({message})", "Run again later to resume.")
    return _Retry(InfrastructureError(message), 1.0 if status in (429, 529) else 0.25, wait)


def _remedy(status: int, text: str) -> str | None:
    """None unless the error means that no trial can work until a person acts."""
    status = api_errors.usual_status(status, text)
    if api_errors.is_bad_setting(status, text):
        return "Remove that setting, or for `max_tokens` set `max_tokens_field`, then start a new run."
    if 300 <= status < 400:
        return "Check `base_url`."
    return None if api_errors.is_flagged(status, text) else _SET_UP_REMEDIES.get(status)
