"""What views and gates need of a file that people write, such as an ADR or a hand-kept proposal."""

import re

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.repository.facts import short


class Document(Struct):
    """A file that people write, or a hand-kept record."""

    id: str
    title: str = ""
    status: str | None = None
    skill: str | None = None
    supersedes: list[str] = []


def of_document(stem: str, fields: object, text: str = "") -> Document:
    """From the document's YAML or front matter, and for Markdown also its text."""
    from apex_refinery.common.redaction import redact

    def first(*keys: str) -> str | None:
        values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
        return next((short(redact(str(value))) for value in values if isinstance(value, str | int)), None)

    numbered = re.match(r"(?i)ADR-\d+", stem)
    heading = re.search(r"(?m)^# +(.+)", text)
    return Document(
        id=first("id", "evidence_packet_id", "slice_id")
        or (numbered[0].upper() if numbered else one_line(stem)),
        title=first("title", "name", "description", "proposal", "summary")
        or (one_line(redact(heading[1]), limits.REMEMBERED_CHARACTERS) if heading else ""),
        status=(first("status") or _stated_status(text) or "").lower() or None,
        skill=first("skill_id", "skill"),
        supersedes=re.findall(r"(?m)(?:^\W{0,8}|[.;] )Supersedes\W{1,8}(ADR-\d+)", text),
    )


def _stated_status(text: str) -> str | None:
    """The state under a `Status` heading, or after `Status:`."""
    stated = re.search(r"(?im)^(?:#+ *status *:? *$|[-*#_ ]{0,8}status[*_]{0,2} *:)([^#]{0,400})", text)
    if stated is None:
        return None
    if re.search(r"(?i)\bsuperseded by\W{0,4}(ADR|\d)", stated[1]):
        return "superseded"
    word = re.search(r"[^\W\d_]+", stated[1])
    return word[0] if word else None


def is_active(adr: Document) -> bool:
    return (adr.status or "").partition(" ")[0] in ("accepted", "active", "approved", "adopted")
