"""No command, MCP tool or form that writes goes untried."""

import click
import pytest

from apex_refinery.cli.main import apex
from apex_refinery.mcp.overflow import Overflow
from apex_refinery.mcp.tool import answer
from apex_refinery.mcp.tools import all_tools
from apex_refinery.web.routes import ROUTES
from durability import faults
from durability.jobs import JOBS
from support import Result, posix_only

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


def commands(group=apex):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        if isinstance(found, click.Group):
            yield from ((f"{name} {below}", it) for below, it in commands(found))
        else:
            yield name, found


def jobs_of(command):
    return {name.split(", ")[1] for name in JOBS if name.startswith(f"{command}, ")}


def test_each_command_has_a_job_or_only_reads():
    with_jobs = {name.partition(",")[0].partition(" --")[0] for name in JOBS}
    assert sorted(dict(commands())) == sorted([*with_jobs, *READ_ONLY])


def test_each_command_that_detaches_has_a_job_for_both_processes():
    detaching = [name for name, it in commands() if any("--detach" in option.opts for option in it.params)]
    assert detaching
    for name in detaching:
        assert {f"{name} --detach", f"{name} --detach, in the background"} <= JOBS.keys()


def test_each_tool_that_writes_has_a_job():
    # A tool for processes may be a second name of a general one.
    writing = {it.function.__name__ for it in all_tools().values() if not it.effects.read_only}
    assert jobs_of("mcp") == writing


def test_each_form_has_a_job():
    assert jobs_of("review") == {view.__name__ for method, _, view in ROUTES if method != "GET"}


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_what_only_reads_writes_nothing_but_caches(repo, tmp_path):
    repo.propose()
    for line in ([*name.split(), *rest] for name, rest in READ_ONLY.items() if rest is not None):
        outcome = faults.run(lambda line=line: repo.apex(*line), tmp_path)
        assert (outcome.code, outcome.writes) == (0, []), line

    def call_the_tools():
        """Those that need no more than a skill."""
        for tool in (it for it in all_tools().values() if it.effects.read_only):
            if (needed := tool.input_schema["required"]) in ([], ["skill"]):
                answer(tool, dict.fromkeys(needed, "greet"), repo.root, Overflow())
        return Result(0, "", "")

    outcome = faults.run(call_the_tools, tmp_path)
    assert (outcome.code, outcome.writes) == (0, [])
