"""Whether a prompt or a tool's failure may be worth capturing."""

import os

from apex_refinery.cli.hook.payload import Payload

_TAIL_BYTES = 1024 * 1024
_SIGNS_OF_A_SKILL = (b'"attributionSkill"', b"Base directory for this", b"Launching skill", b'/SKILL.md"')


def watch(payload: Payload) -> None:
    root, transcript = payload.governed_root, payload.transcript
    if root and transcript and _is_candidate(payload, transcript):
        from apex_refinery.failures.inbox.live import capture_live

        capture_live(root, transcript, payload.fields)


def _is_candidate(payload: Payload, transcript: str) -> bool:
    if payload.event == "UserPromptSubmit":
        from apex_refinery.failures.capture.corrections.rules import is_correction

        return is_correction(payload.prompt)
    turn = _turn_so_far(transcript, payload.text("prompt_id"))
    return not payload.fields.get("is_interrupt") and any(sign in turn for sign in _SIGNS_OF_A_SKILL)


def _turn_so_far(transcript: str, prompt_id: str) -> bytes:
    """The transcript from this prompt on, or its last megabyte if the prompt is not found."""
    with open(transcript, "rb") as file:
        file.seek(max(os.path.getsize(transcript) - _TAIL_BYTES, 0))
        tail = file.read(_TAIL_BYTES)
    return tail[max(tail.find(prompt_id.encode(errors="replace")), 0) :]
