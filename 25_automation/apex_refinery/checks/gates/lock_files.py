"""An edit that touches only `skills.lock_files`, such as a bot's update, needs no record to be merged."""

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.common.globs import glob_matcher
from apex_refinery.common.text import one_line
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.workspace import Workspace


def lock_file_update(workspace: Workspace, drift: Drift) -> Finding | None:
    """A warning in place of the drift. It takes history to show that nothing else changed."""
    globs, subject = workspace.repository.settings.skills.lock_files, drift.subject
    accepted = workspace.accepted.get(drift.path)
    if not (globs and subject and accepted) or len(accepted.digests) != 1 or accepted.missing_parents:
        return None
    if drift.moved_from or drift.lost_links or workspace.policies.of(drift.path).frozen:
        return None
    from apex_refinery.repository.subjects.past import PastVersions

    before = PastVersions(workspace.inventory, subject.kind, subject.path).kept(next(iter(accepted.digests)))
    if before is None:
        return None
    old, new = before.subject.hashes, subject.hashes
    changed = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    is_lock_file = glob_matcher(globs).match
    # A bot updates files. It adds none, and never writes the instructions.
    paths = [subject.prefix + name for name in changed]
    if not changed or old.keys() != new.keys() or subject.entry in paths or not all(map(is_lock_file, paths)):
        return None
    message = f"only lock files of {drift.name} changed: {one_line(', '.join(changed), 200)}"
    return rules.DRIFT_LOCK_FILE.at(paths[0], message)
