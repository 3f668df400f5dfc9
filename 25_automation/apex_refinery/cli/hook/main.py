"""Reading a hook's payload, and answering it. No error here may stop the agent."""

import json
import os
import sys

from apex_refinery.agents.claude_code.hook_copies import is_spare_copy
from apex_refinery.cli.hook.payload import Payload, stamp_of, state_dir
from apex_refinery.common import limits

_TAIL_BYTES = 1024 * 1024
_SIGNS_OF_A_SKILL = (b'"attributionSkill"', b"Base directory for this", b"Launching skill", b'/SKILL.md"')
_SIGNS_OF_A_STOP = (b'"[Request interrupted by user', b"The tool use was rejected")
_ID_BYTES = 38  # A UUID in its quotes.


def main() -> None:
    serve()
    os._exit(0)  # Spares the interpreter's clean-up, which would also fail on a closed pipe.


def serve() -> bool:
    """Answer the payload on standard input. Returns whether it printed an answer."""
    try:
        fields = {} if sys.stdin.isatty() else json.loads(_input(), strict=False)
        payload = Payload(fields)
        text = None if is_spare_copy() else _answer(payload)
        if text:
            context = {"hookEventName": payload.event, "additionalContext": text}
            print(json.dumps({"hookSpecificOutput": context}), flush=True)
        return bool(text)
    except (Exception, KeyboardInterrupt) as error:
        _report(error)
        return False


def _input() -> str:
    """Does not use `common.text`, whose imports an idle hook cannot afford."""
    data = sys.stdin.buffer.read(limits.HOOK_PAYLOAD_BYTES + 1)
    if len(data) > limits.HOOK_PAYLOAD_BYTES:
        raise ValueError(f"the payload passes the limit of {limits.HOOK_PAYLOAD_BYTES:,} bytes")
    return data.decode("utf-8-sig", "replace") or "{}"


def _answer(payload: Payload) -> str | None:
    """Stop and SubagentStop get no answer: any text would make the agent take another turn."""
    is_prompt = payload.event == "UserPromptSubmit"
    if not is_prompt and payload.event not in ("PostToolUse", "PostToolUseFailure"):
        return None
    if payload.tool in ("Agent", "Task") or payload.prompt.startswith("<task-notification>"):
        from apex_refinery.cli.hook.sub_agents import answer

        return answer(payload)
    if is_prompt or payload.event == "PostToolUseFailure":
        _capture(payload)
    return _reminder(payload, skill) if (skill := payload.loaded_skill) else None


def _capture(payload: Payload) -> None:
    try:
        root, transcript = payload.governed_root, payload.transcript
        if root and transcript and _may_be_worth_capturing(payload, transcript):
            from apex_refinery.failures.inbox.live import capture_live

            capture_live(root, transcript, payload.fields)
    except Exception as error:  # A full disk must not also suppress the skill's reminder.
        _report(error)


def _may_be_worth_capturing(payload: Payload, transcript: str) -> bool:
    if payload.event == "UserPromptSubmit":
        from apex_refinery.failures.capture.corrections.rules import asks_to_retry, is_correction

        return is_correction(payload.prompt) or asks_to_retry(payload.prompt) or _was_stopped(transcript)
    turn = _turn_so_far(transcript, payload.text("prompt_id"))
    return not payload.fields.get("is_interrupt") and any(sign in turn for sign in _SIGNS_OF_A_SKILL)


def _was_stopped(transcript: str) -> bool:
    """Whether the user interrupted the last turn, or refused a tool in it. Neither fires a hook."""
    tail = _tail(transcript)
    last_id = tail.rpartition(b'"promptId":')[2].lstrip()[:_ID_BYTES] if b'"promptId":' in tail else b""
    turn = tail[tail.find(last_id) :]
    return any(sign in turn for sign in _SIGNS_OF_A_STOP) and any(sign in tail for sign in _SIGNS_OF_A_SKILL)


def _tail(transcript: str) -> bytes:
    if not os.path.exists(transcript):  # It is written after a conversation's first prompt.
        return b""
    with open(transcript, "rb") as file:
        file.seek(max(os.path.getsize(transcript) - _TAIL_BYTES, 0))
        return file.read(_TAIL_BYTES)


def _turn_so_far(transcript: str, prompt_id: str) -> bytes:
    """The transcript from this prompt on, or its last megabyte if the prompt is not found."""
    tail = _tail(transcript)
    return tail[max(tail.find(prompt_id.encode(errors="replace")), 0) :]


def _reminder(payload: Payload, skill: str) -> str | None:
    """Most skills have no memory, and a cached list of names says so quickly."""
    root = payload.governed_root
    if root is None:
        return None
    cache = os.path.join(state_dir(root), "cache", "remembered.json")
    names = _cached_names(cache)
    if names is not None and skill.rpartition(":")[2].casefold() not in names:
        return None
    from apex_refinery.cli.hook.memory_summary import recall

    return recall(root, skill, cache)


def _cached_names(cache: str) -> list[str] | None:
    try:
        with open(cache, "rb") as file:
            kept = json.load(file)
        is_current = all(stamp_of(path) == stamp for path, stamp in kept["stamps"].items())
        return list(kept["names"]) if is_current else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _report(error: BaseException) -> None:
    from contextlib import suppress

    with suppress(Exception):
        from apex_refinery.common.redaction import redact
        from apex_refinery.common.text import one_line

        said = f"{type(error).__name__}: {error} {getattr(error, 'remedy', '')}"
        print(f"apex hook: {one_line(redact(said), 500)}", file=sys.stderr, flush=True)
