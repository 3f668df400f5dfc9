"""Which groups of tools to serve. Each tool's description costs tokens in every conversation."""

from collections.abc import Callable, Sequence
from pathlib import Path

from apex_refinery.common import checkout_link, layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import one_line
from apex_refinery.mcp.tools import MODULES
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository

AUTO = "auto"


def _names_a_runner(repository: Repository) -> bool:
    return bool(repository.settings.delegation.runners or repository.settings.experiments)


def _has_widgets(repository: Repository) -> bool:
    return bool(repository.settings.widgets) or (repository.root / repository.at(layout.WIDGETS)).is_dir()


def _has_processes(repository: Repository) -> bool:
    return bool(repository.worktree.git("ls-files", "-co", "--exclude-standard", "--", ":(icase)*.bpmn"))


# A group with no row here is of use in every repository.
_IS_USED: dict[str, Callable[[Repository], bool]] = {
    "refinement": _names_a_runner,
    "widgets": _has_widgets,
    "processes": _has_processes,
}


def chosen_groups(asked: Sequence[str], folder: Path) -> list[str]:
    """Each of `asked` is a list with commas. With none, every group is served."""
    names = {name.strip() for it in asked for name in it.split(",")} if asked else set(MODULES)
    for name in sorted(names - {AUTO, *MODULES}):
        raise ApexError(
            f"No group of tools is called '{one_line(name, 40)}'.", f"Use {AUTO}, or: {', '.join(MODULES)}."
        )
    names |= _used_groups(folder) if AUTO in names else set()
    return [name for name in MODULES if name in names]


def _used_groups(folder: Path) -> set[str]:
    used = set(MODULES).difference(_IS_USED)
    if root := checkout_link.governed_root(str(folder)):
        try:
            repository = Repository(Worktree.containing(Path(root)))
            used |= {name for name, is_used in _IS_USED.items() if is_used(repository)}
        except ApexError:  # The server must start, so that its tools can say what is wrong.
            return set(MODULES)
    return used
