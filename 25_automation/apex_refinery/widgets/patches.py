"""One patch: compare with what was read, change the instructions alone, and read them back."""

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.widgets.tracked import Binding
from apex_refinery.widgets.widget import Backend, Widget, fingerprint, short_hash


class ReadBackMismatch(ApexError):
    """The back end accepted a patch, but stored something else."""

    def __init__(self, stored: Widget, problem: str) -> None:
        super().__init__(
            f"The back end took the patch, but {problem}.",
            "Look for a limit on length, a filter, or another writer there.",
        )
        self.stored = stored


def require_unchanged(binding: Binding, deployed: Widget, *expected: str) -> None:
    """`expected` are fingerprints."""
    if (found := fingerprint(deployed.instructions)) not in expected:
        raise Refusal(
            f"The instructions of {binding.label} changed since they were read: "
            f"they are {short_hash(found)}, not {short_hash(expected[0])}.",
            drift_remedy(binding),
        )


def drift_remedy(binding: Binding) -> str:
    return (
        f"`{binding.command('show')}` shows the difference. `apex widget adopt` with the same options "
        "accepts the deployed text, and `apex widget restore` deploys the accepted one."
    )


def with_line_ends_of(deployed: str, text: str) -> str:
    is_crlf = 0 < deployed.count("\r\n") == deployed.count("\n")
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if is_crlf else text


def patch_and_read_back(backend: Backend, before: Widget, text: str) -> Widget:
    backend.patch(before, text)
    after = backend.read(before.entry)
    found, wanted = fingerprint(after.instructions), fingerprint(text)
    if found != wanted:
        raise ReadBackMismatch(
            after, f"its instructions read back as {short_hash(found)}, not {short_hash(wanted)}"
        )
    names = (before.config.keys() | after.config.keys()) - {"instructions"}
    changed = sorted(str(it) for it in names if repr(before.config.get(it)) != repr(after.config.get(it)))
    if changed:
        raise ReadBackMismatch(after, f"it also changed config.{', config.'.join(changed)}")
    return after
