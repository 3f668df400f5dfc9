"""The scans for what can do harm, and the files that each applies to."""

from apex_refinery.checks.lint.commands import (
    DESTRUCTIVE_HINT,
    RUNS_A_DOWNLOAD,
    check_commands,
    check_downloads,
)
from apex_refinery.checks.lint.hidden_text import HIDDEN_HINT, check_hidden_text
from apex_refinery.checks.lint.scanned_file import ScannedFile
from apex_refinery.checks.lint.secrets import SECRET_HINT, check_secrets
from apex_refinery.common.findings import Finding

_SHELL_SCRIPTS = (".sh", ".bash", ".zsh", ".ps1")
_ANY_HINT = f"{SECRET_HINT}|{HIDDEN_HINT}|{DESTRUCTIVE_HINT}|{RUNS_A_DOWNLOAD}"


def check_hazards(page: ScannedFile, *, is_prose: bool) -> list[Finding]:
    if not page.holds(_ANY_HINT):  # One pass clears most files.
        return []
    scans = [check_secrets, check_hidden_text]
    scans += [check_downloads] if is_prose or page.path.endswith(_SHELL_SCRIPTS) else []
    scans += [check_commands] if is_prose else []
    return [found for scan in scans for found in page.capped(scan(page))]
