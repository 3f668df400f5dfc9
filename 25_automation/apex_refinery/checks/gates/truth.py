"""No lower-ranked source contradicts a higher one."""

from collections.abc import Iterator

from apex_refinery.checks import rules
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import one_line
from apex_refinery.repository.documents import is_active
from apex_refinery.repository.views.registries import command_name, registry_table
from apex_refinery.repository.views.view import read_table
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace) -> Iterator[Finding]:
    yield from _listed_commands(workspace)
    yield from _command_copies(workspace)
    yield from _adrs(workspace)


def installed_paths(source: str) -> list[str]:
    """Where agents look for the command that `source` defines."""
    name = command_name(source).removeprefix("/apex:")
    return [f"{it.command_copies}/{name}.md" for it in AGENTS.values() if it.command_copies]


def _listed_commands(workspace: Workspace) -> Iterator[Finding]:
    kind = workspace.repository.catalog["command"]
    if kind.registry is None:
        return
    present = read_table(workspace.repository, registry_table(kind), ())
    generated = [] if workspace.views_may_lag else present.contents.unexpected
    on_disk = {command_name(item.path) for item in workspace.records.items["command"]}
    for row in (*generated, *present.contents.hand_written_rows()):
        command = str(row.get("command", "")).strip().partition(" ")[0] if isinstance(row, dict) else ""
        if command and command not in on_disk:
            before = (present.text or "").rpartition(command)[0]
            yield rules.TRUTH_COMMAND.at(
                kind.registry,
                f"it lists {one_line(command, 80)}, but {kind.folder}/ has no file for it",
                before.count("\n") + 1,
                severity="warning" if kind.registry in workspace.records.adopted else None,
            )


def _command_copies(workspace: Workspace) -> Iterator[Finding]:
    commands = workspace.records.items["command"]
    for item, copy in ((it, copy) for it in commands for copy in installed_paths(it.path)):
        # A copy that git ignores is one person's own, and differs between checkouts.
        if (workspace.repository.root / copy).is_file() and workspace.inventory.lists(copy):
            target = workspace.inventory.follow(copy)
            if target and workspace.files.fingerprint(target) != item.sha256:
                yield rules.TRUTH_COPY.at(copy, f"it differs from {item.path}")


def _adrs(workspace: Workspace) -> Iterator[Finding]:
    records = workspace.records
    active = {adr.id: path for path, adr in records.active_adrs}
    for _, adr in records.active_adrs:
        for older in (active.keys() & adr.supersedes) - {adr.id}:
            yield rules.TRUTH_ADR_STATUS.at(
                active[older], f"it calls itself active, but {adr.id} supersedes it"
            )
    retired = {adr.id: adr.status for _, adr in records.documents("adr") if not is_active(adr)}
    for proposal in filter(workspace.can_be_restated, records.open_proposals) if retired else ():
        for id in proposal.adrs:
            if id in retired and id not in active:
                path = workspace.repository.path_of("proposal", proposal.id)
                message = f"it cites {id}, which is now {retired[id] or 'of no stated status'}"
                yield rules.TRUTH_ADR.at(
                    path, message, remedy=rules.restatement(str(proposal.subject.path), proposal.id)
                )
