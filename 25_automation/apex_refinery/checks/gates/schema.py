"""Every record and document fits its schema, and the schemas and templates are usable."""

from collections.abc import Callable, Iterator

from apex_refinery.checks import rules
from apex_refinery.common import layout, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.findings import Finding, Rule
from apex_refinery.common.schemas import Schema, shipped_schema
from apex_refinery.common.text import read_text
from apex_refinery.repository import debris
from apex_refinery.repository.catalog import RECORD_KINDS, files_under
from apex_refinery.repository.hand_ledgers import read_ledgers
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.records import conversion_remedy
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.workspace import Workspace

# Raises Unreadable. Takes the path, its text, and the text that ships for that path, if any.
Validator = Callable[[str, str, str | None], object]


def findings(workspace: Workspace) -> Iterator[Finding]:
    for path, error in read_ledgers(workspace.inventory).unreadable.items():
        message = f"memory leaves this ledger out: {error.reason}"
        yield rules.SCHEMA_HAND_KEPT.at(path, message, error.line, remedy="Correct the file.")
    adopted = workspace.records.adopted
    by_hand = {it.path: it for it in workspace.records.hand_written("proposal")}
    for found in (*_of_items(workspace), *_of_definitions(workspace.as_written)):
        is_hand_kept = found.path in adopted and found.rule != rules.SCHEMA_NEWER.name
        graded = rules.SCHEMA_HAND_KEPT.at(found.path, found.message, found.line) if is_hand_kept else found
        if found.path not in by_hand:
            yield graded
        elif not (is_hand_kept and stem_of(found.path) in workspace.records.superseded_by):
            yield graded.replace(remedy=conversion_remedy(by_hand[found.path]))


def schema_and_template_paths(repository: Repository) -> tuple[set[str], set[str]]:
    def under(folder: str, suffix: str) -> set[str]:
        paths = files_under(repository.root, repository.at(folder))
        return {path for path in paths if path.endswith(suffix) and not debris.original_of(path)}

    kinds = repository.catalog.values()
    return (
        under(layout.SCHEMAS, ".json") | {kind.schema for kind in kinds if kind.schema},
        under(layout.TEMPLATES, ".j2") | {kind.template for kind in kinds if kind.template},
    )


def _of_items(workspace: Workspace) -> Iterator[Finding]:
    for kind, items in workspace.records.items.items():
        for item in items:
            for message, line in item.problems:
                rule = rules.SCHEMA_RECORD if kind in RECORD_KINDS else rules.SCHEMA_DOCUMENT
                if item.state == "unversioned":
                    message = f"this {kind.replace('_', ' ')} was not written by Apex: {message}"  # noqa: PLW2901
                yield (rules.SCHEMA_NEWER if item.state == "newer" else rule).at(item.path, message, line)


def _of_definitions(repository: Repository) -> Iterator[Finding]:
    schemas, templates = schema_and_template_paths(repository)
    jobs: list[tuple[set[str], Validator, Rule]] = [
        (schemas, lambda path, text, shipped: Schema.parse(text), rules.SCHEMA_INVALID),
        (templates, _validate_template, rules.SCHEMA_TEMPLATE),
        ({repository.at(layout.RANKING)}, _validate_ranking, rules.SCHEMA_DOCUMENT),
    ]
    for paths, validate, rule in jobs:
        for path in paths:
            try:
                text, shipped = read_text(repository.root / path), repository.shipped_text(path)
                # What ships is validated by the package's own tests.
                if shipped is None or repository.text_or_shipped(path) != shipped:
                    validate(path, text, shipped)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                yield rule.at(path, f"it cannot be read ({error.strerror})")
            except Unreadable as error:
                yield rule.at(path, error.reason, error.line)


def _validate_template(path: str, text: str, shipped: str | None) -> None:
    from apex_refinery.repository import templates

    templates.compile_template(path, text)
    if shipped is not None:
        known = templates.values_used(shipped)
        if unknown := sorted(templates.values_used(text) - known):
            raise Unreadable(f"it uses {', '.join(unknown)}; the values are {', '.join(sorted(known))}")


def _validate_ranking(path: str, text: str, shipped: str | None) -> None:
    for violation in shipped_schema(layout.RANKING_SCHEMA).violations(yaml_io.load(text)):
        raise Unreadable(str(violation), yaml_io.line_of(text, violation.keys))
