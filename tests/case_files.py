"""Reading a case file in which every case must be usable."""

from apex_refinery.engine.case_formats.reader import problems_in, read_entries
from apex_refinery.engine.cases.case import Case


def read_cases(path, **options):
    """Raises BadCaseFile for the first case that cannot run, or if there is none."""
    entries = read_entries(path, **options)
    for problem in problems_in(entries, path):
        raise problem
    return [entry for entry in entries if isinstance(entry, Case)]
