"""`apex check`: running gates."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from apex_refinery.checks import rules
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import require_writable
from apex_refinery.common.findings import Finding, Report, in_reading_order
from apex_refinery.common.text import count
from apex_refinery.repository.session import Notify
from apex_refinery.repository.startup import open_worktree

if TYPE_CHECKING:
    from apex_refinery.repository.record_types import GateOutcome
    from apex_refinery.repository.workspace import Workspace

# Each is a module of `gates` with a `findings` generator, and loads only when it runs.
GATES = (
    "structure",
    "schema",
    "registry",
    "skill-drift",
    "traceability",
    "evidence",
    "chain",
    "truth",
    "history",
    "policy",
    "debris",
    "lint",
)
NEED_A_BASE = ("history", "policy")


def check(folder: Path, notify: Notify, gates: Sequence[str] = (), base: str | None = None) -> Report:
    """Run the named gates, or all of them."""
    with open_worktree(folder, notify, follows_link=False) as opened:
        from apex_refinery.repository.workspace import workspace_of

        with workspace_of(opened, base) as workspace:
            return checked(workspace, gates)


def checked(workspace: "Workspace", gates: Sequence[str]) -> Report:
    for gate in () if workspace.base else sorted(set(gates).intersection(NEED_A_BASE)):
        raise ApexError(f"The {gate} gate needs a base to compare with.", "Add `--base origin/main`.")
    return report_of(workspace, run_gates(workspace, gates or GATES))


def check_views(folder: Path, notify: Notify) -> Report:
    """`sync --check`: whether a sync has work to do, even where the settings let views lag."""
    from apex_refinery.checks.gates import registry
    from apex_refinery.repository.workspace import open_workspace

    with open_workspace(folder, notify, follows_link=False) as workspace:
        return report_of(workspace, {"registry": list(registry.findings(workspace, strict=True))})


def run_gates(workspace: "Workspace", gates: Iterable[str]) -> dict[str, list[Finding]]:
    """Each gate's findings, with the severities that the settings choose."""
    severities = workspace.repository.settings.severities
    for name in severities.keys() - rules.RULES.keys():
        raise ApexError(
            f"apex.yaml: `rules` names {name}, which is not a rule of `apex check`.",
            f"Use one of: {', '.join(rules.RULES)}. Lint rules go under `lint`.",
        )
    results = {}
    for gate in gates:
        findings = resolve_name(f"apex_refinery.checks.gates.{gate.replace('-', '_')}:findings")(workspace)
        chosen = ((found, severities.get(found.rule, found.severity)) for found in findings)
        results[gate] = [
            found.replace(severity="error" if severity == "error" else "warning")
            for found, severity in chosen
            if severity != "off"
        ]
    return results


def report_of(workspace: "Workspace", results: dict[str, list[Finding]]) -> Report:
    skills = len(workspace.inventory.subjects)
    found = [finding for findings in results.values() for finding in findings]
    # The schema gate has said what is wrong with these, and the other gates only that it hindered them.
    explained = {finding.path for finding in results.get("schema", ())}
    hindered = [it for it in found if it.remedy == rules.REGISTRY_BLOCKED.remedy and it.path in explained]
    return Report(skills, in_reading_order(set(found).difference(hindered)))


def outcomes(results: dict[str, list[Finding]]) -> list["GateOutcome"]:
    """For an evidence packet."""
    from apex_refinery.repository.record_types import GateOutcome

    rows = []
    for gate, findings in results.items():
        errors = sum(found.severity == "error" for found in findings)
        outcome: Literal["fail", "warn", "pass"] = "fail" if errors else "warn" if findings else "pass"
        rows.append(GateOutcome(gate, outcome, errors, len(findings) - errors))
    return rows


def require_sound_repository(workspace: "Workspace", kind: str) -> None:
    """What must hold before a record of this kind is written."""
    repository = workspace.repository
    findings = run_gates(workspace, ["structure"])["structure"]
    if errors := [found for found in findings if found.severity == "error"]:
        others = f", and {count(len(errors) - 1, 'other required path')} too" if errors[1:] else ""
        raise Refusal(f"The structure check fails: {errors[0].path} is missing{others}.", errors[0].remedy)
    require_writable(repository.root, repository.catalog[kind].folder)
    workspace.records.require_readable()
