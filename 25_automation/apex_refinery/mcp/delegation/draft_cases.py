"""The cases that an agent writes out in a draft."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.changes.case_sets import case_from_fields
from apex_refinery.changes.cases import redacted_case
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import temporary_name, write_atomically
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.values import digest
from apex_refinery.mcp.delegation.changes import require_own_words
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify


def write_cases(repository: Repository, given: Sequence[Mapping[str, Any]], notify: Notify) -> str:
    """A case file below the drafts, named by its content. Returns its path from the git root."""
    if not given:
        raise ApexError("The list of cases is empty.", "Give at least one, or leave `cases` out.")
    cases = [{("assert" if key == "checks" else key): it for key, it in case.items()} for case in given]
    for case in cases:
        require_own_words(case)
        redacted_case(case_from_fields(case, repository.root, repository.root), notify)
    text = yaml_io.dump(Scrubber([]).document(cases))
    path = f"{repository.catalog['experiment'].folder}/drafts/cases/{digest(text)[:12]}.yaml"
    write_atomically(repository.root / path, text.encode(), name=temporary_name(Path(path)))
    return path
