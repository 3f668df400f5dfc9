"""The check that runs a program on the reply. Exit code 0 passes, and 1 fails."""

import json
import os
from typing import Annotated, Any

from msgspec import Meta

from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import Positive
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import is_inner_name, read_command
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.values import bytes_from_json, to_json


class _CommandFields(CheckFields):
    files: Any = None
    timeout: Annotated[float, Meta(ge=0.01, lt=1e18)] | Positive = 60


class CommandPasses(CheckType):
    fields, runs_code = _CommandFields, True

    def parse(self, fields: _CommandFields, source: CaseFile) -> Check:
        """Scripts beside the case file are copied into the check, so that the set's hash pins them."""
        words = [word.removeprefix("./") for word in read_command(fields.value, "value")]
        scripts = [
            word for word in words if is_inner_name(word) and os.path.isfile(source.path.parent / word)
        ]
        files = source.files(scripts, "value") | source.files(fields.files, "files")
        return fields.check(words, files=to_json(files), timeout=fields.timeout)

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        """In a folder of its own. The scripts are written last, so the subject cannot replace them."""
        from apex_refinery.engine.sandbox.launcher import Launch  # Lint must not pay for asyncio.

        scripts = {name: bytes_from_json(content) for name, content in check.options.get("files", {}).items()}
        messages = {"messages": to_json(given.conversation)} if "over" in check.options else {}
        stdin = json.dumps({"output": given.text, "prompt": given.prompt, **messages}).encode()
        files, executable = {**given.files, **scripts}, {*given.variant.executable, *scripts}
        launch = Launch(check.value, check.options.get("timeout", 60), stdin, files, executable)
        outcome = (await given.launcher.run(launch)).outcome
        # Python exits with 1 for any exception. Only a failed assertion fails the check.
        crashed = (
            outcome.stderr.startswith((b"Traceback (most", b'  File "'))
            and b"\nAssertionError" not in outcome.stderr
        )
        if outcome.exit_code not in (0, 1) or (outcome.exit_code and crashed):
            reason = decode_output(outcome.stderr.strip().rpartition(b"\n")[2])
            raise InfrastructureError(f"the check's command broke down (exit {outcome.exit_code}): {reason}")
        return Ruling(outcome.exit_code == 0, decode_output(outcome.stdout + outcome.stderr).strip())
