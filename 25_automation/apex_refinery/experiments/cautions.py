"""Ways in which an experiment that can run may still mislead."""

import os
import re
from collections.abc import Iterator

from apex_refinery.common.text import count
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.verdicts.design import NO_GUARDRAILS
from apex_refinery.repository.records import Records

_STATES_A_BOUND = r"(?i)\b(?:no more than|at most|within)\b.*\b(?:tokens?|cost|time|slower|longer)\b"
_SCRIPT = r"[\w./-]+\.(?:py|[mc]?js|ts|sh|rb|pl)"


def cautions(records: Records, hypothesis: str, experiment: Experiment) -> Iterator[str]:
    if not re.search(r"(?i)\bif\b", hypothesis):
        yield "The hypothesis has no 'if'. Write one that the result could refute."
    if re.search(_STATES_A_BOUND, hypothesis) and experiment.design.guardrails == NO_GUARDRAILS:
        yield "The hypothesis states a bound, but nothing enforces it. Set `guardrails`."
    asked = {(case.turns, tuple(case.files.items())) for case in experiment.cases}
    if copies := len(experiment.cases) - len(asked):
        yield f"{count(copies, 'case')} ask what another does, which overstates the evidence."
    for script in _absent_scripts(experiment):
        yield f"The command names {script}, which is in no variant and no case, so every trial may fail."
    if same := [it for it in records.experiments.values() if it.fingerprint == experiment.fingerprint]:
        verdicts = ", ".join(f"{it.id} ({it.verdict})" for it in same)
        yield f"This very experiment ran before: {verdicts}. Repeating until it wins voids the error rate."


def _absent_scripts(experiment: Experiment) -> Iterator[str]:
    runner = experiment.spec.runner
    if runner["kind"] == "command":
        given = {name for variant in experiment.variants.values() for name in variant.files}
        given.update(name for case in experiment.cases for name in case.files)
        for word in read_command(runner["command"]):
            is_stray = re.fullmatch(_SCRIPT, word) and word.removeprefix("./") not in given
            if is_stray and not os.path.exists(experiment.context.base / word):
                yield word
