"""The private copy: a subject's text with directives worked in. The live subject is only read."""

import json
import re
from collections.abc import Sequence
from functools import reduce
from typing import Literal

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.common import frontmatter
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.experiments.hooks import instructions_name
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.variants import FrozenVariant
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import Edit
from apex_refinery.repository.subjects.candidate import Candidate, as_it_stands, with_edit
from apex_refinery.repository.subjects.edits import ProposedFile, as_text, describe_edit
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

Aim = Literal["instructions", "description"]
_NOT_PROSE = (".yaml", ".yml", ".bpmn")
_OWN_SECTION = "## Clarifications"
# After a full stop, or before a line that does not carry the paragraph on.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?=\n *(?:[-*+#>|\n]|```|\d+[.)]|\Z))|\Z")


class WorkingCopy:
    def __init__(self, workspace: Workspace, subject: Subject, aim: Aim, model: str | None = None) -> None:
        self._model = model
        self._inventory, self.subject, self.aim = workspace.inventory, subject, aim
        self.name = self._inventory.name(subject)
        self.file = instructions_name(subject)
        self.locked = workspace.policies.of(subject.path).locked_sections
        self.base = as_it_stands(self._inventory, subject)
        edit_sources.reader(self._inventory, subject)(self.file)  # Refuses a link before anything is spent.
        text, self._encoding = as_text(self.base.files[self.file])
        if text is None or self._encoding == "latin-1" or self.file.endswith(_NOT_PROSE):
            raise ApexError(
                f"Directives cannot be added to {subject.prefix}{self.file}: it is not Unicode prose.",
                "Keep the instructions in a Markdown file, saved as UTF-8.",
            )
        self._original, self._line_end = text.replace("\r\n", "\n"), "\r\n" if "\r\n" in text else "\n"

    def text(self, directives: Sequence[Directive]) -> str:
        """The whole instructions file."""
        return reduce(
            _described if self.aim == "description" else self._instructed, directives, self._original
        )

    def part(self, directives: Sequence[Directive]) -> str:
        """What is being refined."""
        text = self.text(directives)
        return description_in(text) if self.aim == "description" else frontmatter.body(text).strip()

    def is_changed_by(self, directives: Sequence[Directive]) -> bool:
        """A later directive can delete an earlier one."""
        return self.text(directives) != self._original

    def candidate(self, directives: Sequence[Directive]) -> Candidate:
        is_changed = self.is_changed_by(directives)
        return with_edit(self.subject, self.base, self._edit(directives)) if is_changed else self.base

    def frozen(self, directives: Sequence[Directive]) -> FrozenVariant:
        """Exactly the bytes that a promotion would write."""
        files, executable, digest = self.candidate(directives)
        variant = Variant(files, self.file, executable, self.name, model=self._model)
        if not self.is_changed_by(directives):
            return FrozenVariant(variant, "as it stands", digest)
        return FrozenVariant(
            variant, one_line(self.summary(directives), 200), digest, None, self._edit(directives)
        )

    def summary(self, directives: Sequence[Directive]) -> str:
        verb = "Edit" if any(it.replaces for it in directives) else "Add to"
        return f"{verb} the {self.aim}: {' '.join(map(str, directives))}"

    def _edit(self, directives: Sequence[Directive]) -> Edit:
        proposed = {self.file: ProposedFile(self._encoded(self.text(directives)))}
        edit = describe_edit("refine", self.subject, self.base.files.__getitem__, proposed)
        return edit_sources.with_reason(self._inventory, self.subject, edit, self.summary(directives))

    def _encoded(self, text: str) -> bytes:
        return text.replace("\n", self._line_end).encode(self._encoding)

    def _instructed(self, text: str, directive: Directive) -> str:
        if directive.replaces:
            return _replaced(text, directive)
        if directive.clarifies:
            passage_end = text.rindex(directive.clarifies) + len(directive.clarifies.rstrip())
            end = next(_SENTENCE_END.finditer(text, passage_end)).start()
            return f"{text[:end]} {directive.text}{text[end:]}"
        plain = _appended(text, directive.text)
        # Where the last section is locked, the directive gets one of its own.
        if changed_sections(self.locked, {"it.md": text.encode()}, {"it.md": plain.encode()}):
            return _appended(_appended(text, _OWN_SECTION), directive.text)
        return plain


def description_in(text: str) -> str:
    description = frontmatter.metadata(text).get("description")
    return description.strip() if isinstance(description, str) else ""


def _appended(text: str, paragraph: str) -> str:
    gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
    return f"{text}{gap}{paragraph}\n"


def _replaced(text: str, directive: Directive) -> str:
    """A deletion leaves no empty list item, and no doubled space or blank line."""
    before, _, after = text.rpartition(directive.replaces)
    if directive.text:
        return before + directive.text + after
    above, line_start = before[: before.rfind("\n") + 1], before[before.rfind("\n") + 1 :]
    line_end, _, below = after.partition("\n")
    if line_end.strip() or not re.fullmatch(r"\s*(?:[-*+>]|\d+[.)])?\s*", line_start):
        return before + after.lstrip(" ") if line_end.strip() else before.rstrip(" ") + after
    if not below.strip():
        return above.rstrip("\n") + "\n"
    return above + (below.removeprefix("\n") if above.endswith("\n\n") else below)


def _described(text: str, directive: Directive) -> str:
    """Every other byte of the front matter stays."""
    block, old = frontmatter.locate(text), description_in(text)
    assert block, "only a subject with a description has it refined"
    entry = next(it for it in frontmatter.entries(block.yaml) if it.key == "description")
    added = f"{old}{'' if old[-1] in '.!?' else '.'} {directive.text}"
    new = json.dumps(_replaced(old, directive).strip() if directive.replaces else added, ensure_ascii=False)
    start = block.start + entry.start
    return f"{text[:start].rstrip()} {new}{text[start + len(entry.raw) :]}"
