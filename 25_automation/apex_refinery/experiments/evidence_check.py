"""Whether a planned run could count as evidence, and which runs of the same edit came before it."""

from collections.abc import Iterator, Mapping

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.engine.cases.case import content_of
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments.variants import BASELINE, FrozenVariant
from apex_refinery.repository.assessment import as_earlier
from apex_refinery.repository.evidence_rules import EvidenceRules
from apex_refinery.repository.experiment_record import EarlierRun
from apex_refinery.repository.named_runners import script_hashes
from apex_refinery.repository.suites import SuiteCase
from apex_refinery.repository.variant_runs import RunSetup, TriedVariant, runs_of
from apex_refinery.repository.workspace import Workspace

_WHOLE_SUITE = "Set `whole_suite: true` to run the rest too."
_OVERRIDE = "Approving these bytes would take an override."


def setup_of(
    workspace: Workspace, target: Target, variants: Mapping[str, FrozenVariant], experiment: Experiment
) -> RunSetup:
    """It has no id yet."""
    spec, design = experiment.spec, experiment.design
    roles = {"runner": spec.runner, "judge": design.grading == "judge" and spec.judge, "player": spec.player}
    runners = {role: to_json(options) for role, options in roles.items() if options}
    setup = RunSetup(
        id="",
        path=target.about.path,
        design=design,
        variants={name: _tried(it) for name, it in variants.items()},
        runners=runners,
        scripts=script_hashes(runners.values(), workspace.files.fingerprint),
        selector=str(spec.selector),
        contents={case.id: content_of(case) for case in experiment.cases},
    )
    return setup.replace(earlier=earlier_runs(workspace, setup))


def _tried(frozen: FrozenVariant) -> TriedVariant:
    variant, digests = frozen.variant, [frozen.digest, frozen.edit and frozen.edit.digest]
    selector = str(variant.selector) if variant.selector else None
    return TriedVariant([it for it in digests if it], variant.model, dict(variant.settings), selector)


def earlier_runs(workspace: Workspace, setup: RunSetup, verdict: Verdict | None = None) -> list[EarlierRun]:
    """Without a verdict, a run stands if it would against any that the design can reach."""
    path, earlier = str(setup.path), []
    for name, candidate in _candidates(setup).items():
        reached = {verdict.comparisons[name].verdict} if verdict else setup.reachable
        # By the edit too: its reason goes into an `improvement_history`, and must not buy another try.
        tried = dict.fromkeys(setup.variants[name].digests)
        runs = (run for it in tried for run in runs_of(workspace.repository, path, setup.baseline_digest, it))
        for run in {it.setup.id: it for it in runs}.values():
            if run.setup.id != setup.id:
                stands = EvidenceRules(workspace, path).stands_against(run, setup, set(reached))
                earlier.append(as_earlier(run, candidate, stands))
    return earlier


def _candidates(setup: RunSetup) -> dict[str, str]:
    """The digest of each variant that is an edit, and could be promoted."""
    edits = ((name, it.digests[0]) for name, it in setup.variants.items() if it.digests)
    # A test for harm also tries a skill that only moved, or that loads a changed file.
    return {
        name: digest
        for name, digest in edits
        if digest != setup.baseline_digest or (setup.harm_test and name != BASELINE)
    }


def warnings(
    workspace: Workspace, target: Target, setup: RunSetup, proposals: Mapping[str, str | None]
) -> Iterator[str]:
    """`proposals` gives each variant's."""
    names_by_reason: dict[str, list[str]] = {}
    for name, candidate in _candidates(setup).items() if setup.reachable or setup.harm_test else ():
        proposal = proposals[name]
        own = case_sets.regression_cases(workspace, target, proposal) if proposal else []
        rules = EvidenceRules(workspace, str(setup.path), [SuiteCase.of(it.case, it.origin) for it in own])
        reasons = [f"{it}." for it in rules.objections_to_runners(setup, name)]
        reasons += [f"{it}. {_WHOLE_SUITE}" for it in rules.objections_to_cases(setup)]
        standing = [it for it in setup.earlier if it.stands and it.candidate == candidate]
        reasons += [f"{it.id} tried it before, and stands ({it.verdict}). {_OVERRIDE}" for it in standing[:1]]
        for reason in reasons:
            names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        yield f"This run will not count as evidence for {' or '.join(names)}: {reason}"
