"""Reading a hook's payload, and answering it. No error here may stop the agent."""

import json
import os
import sys

from apex_refinery.agents.claude_code.hook_copies import is_spare_copy
from apex_refinery.cli.hook.payload import Payload
from apex_refinery.common import limits


def main() -> None:
    serve()
    os._exit(0)  # Spares the interpreter's clean-up, which would also fail on a closed pipe.


def serve() -> bool:
    """Whether it answered."""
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
        _watch(payload)
    if skill := payload.loaded_skill:
        from apex_refinery.cli.hook.reminder import reminder

        return reminder(payload, skill)
    return None


def _watch(payload: Payload) -> None:
    from apex_refinery.cli.hook.capture_filter import watch

    try:
        watch(payload)
    except Exception as error:  # A full disk must not also suppress the skill's reminder.
        _report(error)


def _report(error: BaseException) -> None:
    from contextlib import suppress

    with suppress(Exception):
        from apex_refinery.common.redaction import redact
        from apex_refinery.common.text import one_line

        said = f"{type(error).__name__}: {error} {getattr(error, 'remedy', '')}"
        print(f"apex hook: {one_line(redact(said), 500)}", file=sys.stderr, flush=True)
