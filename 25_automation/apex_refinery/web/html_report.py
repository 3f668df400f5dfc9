"""An experiment's page as one file."""

from collections import defaultdict
from collections.abc import Sequence

from apex_refinery.common import limits
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.experiments.transcripts import Transcript, from_record
from apex_refinery.repository.session import Notify
from apex_refinery.web.experiment_pages import view_of
from apex_refinery.web.renderer import render


def html_report(result: ExperimentResult, transcripts: Sequence[Transcript], notify: Notify) -> str:
    """ASCII only, so that it survives any console's encoding."""
    if sum(map(_size, transcripts)) > limits.REPORT_CHARACTERS:
        notify(
            f"The transcripts are too large for one file (over {limits.REPORT_CHARACTERS:,} characters), "
            "so it holds the record's outputs."
        )
        transcripts = [from_record(it.trial) for it in transcripts]
    by_case = defaultdict(list)
    for transcript in transcripts:
        by_case[transcript.trial.case].append(transcript)
    page = render("experiment", None, notes=[], transcripts=by_case, **view_of(result))
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _size(transcript: Transcript) -> int:
    texts = transcript.output, *transcript.extras.values(), *(turn.content for turn in transcript.turns)
    return sum(map(len, texts))
