"""The table of jobs, and the ways to make one. A job's parameters are fixtures."""

import inspect

from durability.promises import Job, with_users_work

JOBS = {}
USUAL_POINTS = {}


def job(name, points=3):
    """The name is the command, and then what sets this job apart: for `mcp` a tool, for `review` a view.

    With no stride it meets `points` faults. Give 0 only where its writes are those of another job.
    """
    USUAL_POINTS[name] = points
    return lambda prepare: JOBS.setdefault(name, prepare)


def prepared(name, request):
    return JOBS[name](*map(request.getfixturevalue, inspect.signature(JOBS[name]).parameters))


def command(repo, *arguments, stdin="", **promise):
    with_users_work(repo)
    return Job(repo, lambda: repo.apex(*arguments, stdin=stdin, code=None), **promise)


def stepwise(repo, *arguments, **promise):
    return command(repo, *arguments, is_atomic=False, **promise)


def own_process(repo, action, **promise):
    with_users_work(repo)
    return Job(repo, action, needs_a_process=True, **promise)
