"""One file of a skill, with the origin and the ablation label of every line."""

from collections.abc import Iterator
from itertools import groupby

from apex_refinery.changes.provenance.line_labels import LineLabel, line_labels
from apex_refinery.changes.provenance.line_origins import LineOrigin, origins_of
from apex_refinery.common.diff import lines_of
from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

_Notes = tuple[LineOrigin, LineLabel | None]


class Passage(Struct, kw_only=True):
    """Lines in a row that have the same origin and label."""

    first: int
    lines: list[str]
    gap: str | None
    """Why they have no chain of proof. None where a promotion added them."""
    label: LineLabel | None
    proposal: str | None = None
    reason: str | None = None
    """The proposal's failure, or the reason for the direct edit."""
    at: str | None = None
    author: str | None = None


class AnnotatedText(Struct):
    name: str
    names: list[str]
    """All of the skill's text files."""
    passages: list[Passage]


def annotated_text(workspace: Workspace, subject: Subject, name: str | None = None) -> AnnotatedText:
    """With no `name`, of the file that holds its instructions."""
    content = as_it_stands(workspace.inventory, subject)
    texts = {key: text for key, data in content.files.items() if (text := as_text(data)[0]) is not None}
    main = workspace.inventory.instructions(subject)[len(subject.prefix) :]
    if name is not None and name not in texts:
        raise ApexError(
            f"{subject.path} has no text file '{one_line(name, 80)}'.", "Choose one of its files."
        )
    name = name or main
    lines = _redacted_lines(texts.get(name, ""))
    found = origins_of(workspace, subject, content, name, range(1, len(lines) + 1))
    origins = {number: it.replace(replaced_text=False) for number, it in found.items()}  # One per change.
    labels = line_labels(workspace, subject, name)
    notes: list[_Notes] = []
    for number, line in enumerate(lines, 1):
        # A blank line between two paragraphs would otherwise be a passage of its own.
        notes.append((origins[number], labels.get(number)) if line.strip() or not notes else notes[-1])
    names = sorted(texts, key=lambda it: (it != main, it))
    return AnnotatedText(name, names, list(_passages(workspace, lines, notes)))


def _redacted_lines(text: str) -> list[str]:
    """Every line keeps its number, even where one secret covers several."""
    lines, safe = ([it.rstrip("\r\n") for it in lines_of(each)] for each in (text, redact(text)))
    if len(safe) == len(lines):
        return safe
    kept = set(safe)
    return [it if it in kept else "[REDACTED]" for it in lines]


def _passages(workspace: Workspace, lines: list[str], notes: list[_Notes]) -> Iterator[Passage]:
    first, records = 1, workspace.records
    for (origin, label), same in groupby(notes):
        size = len(list(same))
        passage = Passage(first=first, lines=lines[first - 1 : first - 1 + size], gap=origin.gap, label=label)
        if origin.accepted:
            change, proposal = records.changes[origin.change], records.proposals.get(origin.accepted.proposal)
            reason = proposal.failure if proposal else None if change.action == "init" else change.summary
            passage = passage.replace(
                proposal=proposal.id if proposal else None, reason=reason, at=change.at, author=change.author
            )
        yield passage
        first += size
