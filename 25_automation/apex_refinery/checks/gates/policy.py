"""The policy names what is there; and against a base, the branch holds what the base's policy demands."""

from collections.abc import Iterator

from apex_refinery.checks import rules
from apex_refinery.common import layout
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import one_line
from apex_refinery.repository.policy.policies import Policies
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace) -> Iterator[Finding]:
    yield from _unmatched(workspace)
    if workspace.base:
        from apex_refinery.checks import branch_policy

        yield from branch_policy.findings(workspace)


def _unmatched(workspace: Workspace) -> Iterator[Finding]:
    """A misspelled name would leave a subject unguarded. A glob may be meant for subjects to come."""
    settings = workspace.as_written.settings
    policies, subjects = Policies(settings), workspace.inventory.subjects
    for key in (it for it in settings.policies if not set(it) & set("*?[")):
        named = [subjects[path] for path in policies.named_by(key, subjects)]
        if not named:
            message = f"no skill's folder or path is {one_line(key, 80)}"
            yield rules.POLICY_UNMATCHED.at(layout.SETTINGS, message)
        elif locked := settings.policies[key].locked_sections:
            from apex_refinery.repository.policy.sections import changed_sections
            from apex_refinery.repository.subjects.candidate import as_it_stands

            files = (as_it_stands(workspace.inventory, it).files for it in named)
            present = {heading for it in files for heading in changed_sections(locked, {}, it)}
            for heading in (it for it in locked if it not in present):
                message = f"{key} has no section {one_line(heading, 80)}"
                yield rules.POLICY_UNMATCHED.at(layout.SETTINGS, message)
