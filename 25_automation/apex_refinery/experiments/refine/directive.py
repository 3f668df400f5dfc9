"""One small edit of a subject's text: it adds a sentence or two, or replaces or deletes a passage."""

from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.words import split_words


class Directive(Struct):
    text: str
    clarifies: str = ""
    """A passage of the instructions that it goes right after. Without one it is appended."""
    why: str = ""
    """Why its author thinks that the failure happens."""
    replaces: str = ""
    """A passage that it takes the place of. With no text of its own, it deletes that."""

    def cleaned(self) -> "Directive":
        """On one line, and fit to be stored."""
        text, clarifies, why, replaces = (redact(clean_text(part)) for part in self.as_tuple())
        return Directive(" ".join(text.split()), clarifies, " ".join(why.split()), replaces)

    def __str__(self) -> str:
        """How reports and the memory of rejections name it."""
        if not self.replaces:
            return self.text
        passage = " ".join(self.replaces.split())
        return f'Replace "{passage}" with: {self.text}' if self.text else f'Delete "{passage}"'


def says(text: str, passage: str) -> bool:
    """Whatever the case, spacing and punctuation."""
    wanted = " ".join(split_words(passage))
    return bool(wanted) and f" {wanted} " in f" {' '.join(split_words(text))} "
