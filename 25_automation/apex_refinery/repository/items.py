"""Reading one file of a catalogued kind: its hash, its facts, and what is wrong with it.

Facts are what views and gates use of a record. They are cached, so long texts are cut and bulky fields
left out. `Repository.read_record` gives a whole record.
"""

import posixpath
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, cast

from msgspec import ValidationError, defstruct

from apex_refinery.common import limits, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import content_hash
from apex_refinery.common.flow import load_with_rows
from apex_refinery.common.formats import SCHEMA_VERSION, is_newer
from apex_refinery.common.schemas import Schema, parse_json
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.documents import Document, of_document
from apex_refinery.repository.facts import TYPES, facts_of

_MOST_PROBLEMS = 5

# A record with no `schema_version` is unversioned: hand-kept if `init` adopted it, else damaged.
State = Literal["sound", "damaged", "unversioned", "newer"]
Problem = tuple[str, int | None]
_NO_DOCUMENT = Document("")


class CatalogItem(Struct, array_like=True, omit_defaults=True):
    path: str
    sha256: str
    state: State
    facts: Any = None
    """Only a sound record has them."""
    document: Document = _NO_DOCUMENT
    """Describes every other item."""
    problems: Sequence[Problem] = ()

    @property
    def id(self) -> str:
        return str((self.facts or self.document).id)


@cache
def item_class(kind: str) -> type[CatalogItem]:
    """With the type of the kind's facts filled in, so that its cache can be decoded."""
    known = TYPES[kind].facts | None if kind in RECORD_KINDS else None
    return cast(type[CatalogItem], defstruct("CatalogItem", [("facts", known, None)], bases=(CatalogItem,)))


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def unreadable_item(path: str, sha256: str, error: Unreadable) -> CatalogItem:
    from apex_refinery.common.redaction import redact

    problem = (redact(error.reason), error.line)
    return CatalogItem(path, sha256, "damaged", None, of_document(stem_of(path), None), [problem])


def read_item(kind: str, path: str, data: bytes, schemas: Sequence[Schema]) -> CatalogItem:
    item = CatalogItem(path, content_hash(data), "sound")
    try:
        if kind in RECORD_KINDS:
            return _record(kind, item, decode(data), schemas)
        if path.endswith((".yaml", ".yml", ".json", ".md")):
            return _document(item, decode(data), schemas)
    except Unreadable as error:
        if schemas:
            return unreadable_item(path, item.sha256, error)
    # A file of another format, or with no schema to fit, may hold what it likes. It is listed by its name.
    return item.replace(document=of_document(stem_of(path), None))


def _record(kind: str, item: CatalogItem, text: str, schemas: Sequence[Schema]) -> CatalogItem:
    def unsound(state: State, problems: list[Problem], fields: object = None) -> CatalogItem:
        return item.replace(state=state, document=of_document(stem_of(item.path), fields), problems=problems)

    if "<<<<<<< " in text and (marker := re.search(r"(?m)^<{7} ", text)):
        raise Unreadable("it holds merge conflict markers", text.count("\n", 0, marker.start()) + 1)
    record = load_with_rows(text)
    if not isinstance(record, dict):
        raise Unreadable("it is empty, or is not a mapping of keys to values")
    version = record.get("schema_version")
    if version is None:
        return unsound("unversioned", [("it has no schema_version", None)], record)
    if is_newer(record):
        versions = f"schema_version {version}; this one reads {SCHEMA_VERSION}"
        reason = f"a newer version of Apex wrote it ({versions})"
        return unsound("newer", [(reason, yaml_io.line_of(text, ["schema_version"]))])
    problems = _violations(record, text if len(text) < limits.MEGABYTE else None, schemas)
    if not problems and record["id"] != stem_of(item.path):
        problems = [(f"it holds the record {record['id']}, so it is a copy or was renamed", None)]
    if problems:
        return unsound("damaged", problems)
    try:
        return item.replace(facts=facts_of(TYPES[kind].record.from_document(record)))
    except ValidationError as error:  # Such as half a token, which the schema allows.
        return unsound("damaged", [(str(error), None)])


def _document(item: CatalogItem, text: str, schemas: Sequence[Schema]) -> CatalogItem:
    path = item.path
    if path.endswith(".md"):
        from apex_refinery.common import frontmatter

        fields = frontmatter.metadata(text)
        described, source = of_document(stem_of(path), fields, frontmatter.body(text)), None
    else:
        fields = parse_json(text) if path.endswith(".json") else yaml_io.load(text)
        described, source = of_document(stem_of(path), fields), None if path.endswith(".json") else text
    problems = _violations(fields, source, schemas)
    return item.replace(state="damaged" if problems else "sound", document=described, problems=problems)


def _violations(document: object, yaml_text: str | None, schemas: Sequence[Schema]) -> list[Problem]:
    for schema in schemas:
        if violations := schema.violations(document)[:_MOST_PROBLEMS]:
            return [
                (str(it), yaml_io.line_of(yaml_text, it.keys) if yaml_text else None) for it in violations
            ]
    return []
