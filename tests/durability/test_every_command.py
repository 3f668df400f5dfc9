"""No command that writes goes untried."""

import click
import pytest

from apex_refinery.cli.main import apex
from durability import faults
from durability.jobs import JOBS
from support import posix_only

# Each with what it is run with here, where that needs no more than a proposal.
READ_ONLY = {
    "cases list": ["greet"],
    "context": ["greet"],
    "doctor": None,
    "experiment list": [],
    "experiment plan": None,
    "experiment status": None,
    "list": [],
    "process list": [],
    "process show": None,
    "process validate": None,
    "show": ["greet"],
    "why": ["greet"],
    "widget list": None,
    "widget play": None,
    "widget show": None,
}
NO_JOB = {
    "experiment stop": "It makes one empty file.",
    "mcp": "Its tools call the operations of the other commands.",
}


def commands(group=apex):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        yield from (f"{name} {it}" for it in commands(found)) if isinstance(found, click.Group) else [name]


def test_each_command_has_a_job_or_only_reads():
    with_jobs = {name.partition(",")[0].partition(" --")[0] for name in JOBS}
    assert sorted(commands()) == sorted([*with_jobs, *READ_ONLY, *NO_JOB])


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_what_only_reads_writes_nothing_but_caches(repo, tmp_path):
    repo.propose()
    for line in ([*name.split(), *rest] for name, rest in READ_ONLY.items() if rest is not None):
        outcome = faults.run(lambda line=line: repo.apex(*line), tmp_path)
        assert (outcome.code, outcome.writes) == (0, []), line
