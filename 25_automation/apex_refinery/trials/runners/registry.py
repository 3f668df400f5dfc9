"""Runners by name. The built-in ones are entry points too."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from apex_refinery.trials.node import Node
from apex_refinery.trials.runners.interface import Context, Runner, RunnerFactory

GROUP = "apex_refinery.runners"


@cache
def _installed() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=GROUP))


def runner_kinds() -> list[str]:
    return sorted({entry.name for entry in _installed()})


def make_runner(options: Node, context: Context) -> Runner:
    """Raises Misfit."""
    place = options.get("kind")
    if not _installed():
        place.fail("no runner is installed", "Install apex-refinery with pip: runners are entry points.")
    kind = place.choice(runner_kinds())
    entries = {entry.value: entry for entry in _installed() if entry.name == kind}
    if len(entries) > 1:
        place.fail(f"{' and '.join(sorted(entries))} both claim this name", "Uninstall one of them.")
    try:
        factory: RunnerFactory = entries.popitem()[1].load()
    except (ImportError, AttributeError) as error:
        place.fail(f"this runner cannot be loaded ({error})", "Reinstall the package that provides it.")
    return factory(options, context)
