"""All that is known of a finished experiment's trials: the full transcript, or else the record's output."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.trial import Trial
from apex_refinery.experiments.reports import ExperimentResult, case_of, find_run, result_of
from apex_refinery.repository import run_folders
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace

Source = Literal["committed", "run", "record"]
_Key = tuple[str, str, int]
_EXTRAS = ("tool_calls", "skills_used", "files", "log", "judge")


class Transcript(Struct):
    trial: Trial
    source: Source
    output: str
    turns: tuple[Message, ...] = ()
    extras: Mapping[str, str] = {}
    """Tool calls, written files, the log and the judge's replies, each as text."""
    selected: str = ""
    """The selected part of a multi-step trial's result, in full."""

    @property
    def size(self) -> int:
        return sum(map(len, (self.output, *self.extras.values(), *(turn.content for turn in self.turns))))

    @property
    def continues_the_record(self) -> bool:
        """False where a result selector graded another part of the reply."""
        kept = self.trial.output
        return self.output == kept or (kept.endswith("…") and self.output.startswith(kept[:-1]))


def read(
    folder: Path, typed: str | None, case: str | None, notify: Notify
) -> tuple[ExperimentResult, list[Transcript]]:
    """Of one case, or with None of all."""
    with open_workspace(folder, notify) as workspace:
        result = result_of(workspace, find_run(workspace, typed, finished=True))
    if case is not None:
        case_of(result, case)
    trials = [it for it in result.record.trials if case in (None, it.case)]
    return result, transcripts_of(workspace.repository, result.record.id, trials, notify)


def transcripts_of(repository: Repository, id: str, trials: list[Trial], notify: Notify) -> list[Transcript]:
    """In the order of `trials`."""
    if repository.path_of("experiment", id) in repository.records.redacted:
        # If it was redacted in another clone, the run's folder here still holds the text.
        return list(map(from_record, trials))
    places: dict[Source, Path] = {
        "committed": repository.root / repository.path_of("experiment", id, ".jsonl"),
        "run": run_folders.folder_of(repository.worktree, id) / journal.TRANSCRIPTS,
    }
    wanted, found = {trial.key: trial for trial in trials}, dict[_Key, Transcript]()
    for source, path in places.items():
        if len(found) < len(wanted):
            # After a kill a trial can have two. The later one belongs to the stored trial.
            found = {it.trial.key: it for it in _in_file(path, source, wanted, notify)} | found
    return [found.get(trial.key) or from_record(trial) for trial in trials]


def in_run_folder(folder: Path, trials: Sequence[Trial], notify: Notify) -> list[Transcript]:
    """For a run that has no record, as of `apex test`."""
    wanted = {trial.key: trial for trial in trials}
    found = {it.trial.key: it for it in _in_file(folder / journal.TRANSCRIPTS, "run", wanted, notify)}
    return [found.get(trial.key) or from_record(trial) for trial in trials]


def from_record(trial: Trial) -> Transcript:
    return Transcript(trial, "record", trial.output)


def _in_file(
    path: Path, source: Source, wanted: Mapping[_Key, Trial], notify: Notify
) -> Iterator[Transcript]:
    try:
        for entry in journal.entries(path):
            if trial := wanted.get((entry["variant"], entry["case"], entry["round"])):
                turns = tuple(Message(str(turn["role"]), str(turn["content"])) for turn in entry["turns"])
                output, selected = str(entry["output"]), str(entry.get("selected", ""))
                yield Transcript(trial, source, output, turns, dict(_extras(entry)), selected)
    except (ApexError, KeyError, TypeError, OSError):
        notify(f"{path} is damaged, so some trials show only the output that the record keeps.")


def _extras(entry: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key in filter(entry.get, _EXTRAS):
        if key == "files" and isinstance(entry[key], dict):
            yield from ((f"file {name}", _as_text(content)) for name, content in entry[key].items())
        else:
            yield key.replace("_", " "), _as_text(entry[key])


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
