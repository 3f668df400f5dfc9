"""An attached file has no cases of its own. It is tested through the skills that load it."""

from apex_refinery.repository.assessment import AssessedRun, assess
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.variant_runs import ABSENT
from apex_refinery.repository.workspace import Workspace


def runs_with(workspace: Workspace, path: str, digest: str | None) -> dict[str, AssessedRun | None]:
    """For each skill that loads the file, by path: the run that stands with these bytes of it."""
    loaders = workspace.attachments.graph.loaders(path) & workspace.inventory.subjects.keys()
    return {it: _standing_run(workspace, it, path, digest or ABSENT) for it in sorted(loaders)}


def _standing_run(workspace: Workspace, skill: str, path: str, digest: str) -> AssessedRun | None:
    present, runs = workspace.inventory.subjects[skill].digest, []
    for id, facts in workspace.records.experiments.items():
        if facts.subject.path == skill:
            record = workspace.repository.read_record(ExperimentRecord, id)
            baseline, candidate = facts.digests[:2]
            proposals = filter(None, map(workspace.records.proposals.get, facts.proposals))
            is_of_this_text = present in (candidate, *(it.edited_digest for it in proposals))
            if is_of_this_text and (path, digest) in (it.as_tuple() for it in record.attached):
                edit = skill, baseline, candidate
                runs += [
                    it for it in assess(workspace, *edit, workspace.proof.evidence(*edit)).runs if it.id == id
                ]
    return min(runs, key=lambda it: (not it.meets("tested"), it.verdict != "worse", it.id), default=None)
