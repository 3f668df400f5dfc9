"""A hand-kept tree's `/apex:improve_skill` has the agent write proposals by hand, which `check` refuses."""

from apex_refinery.checks.gates.truth import installed_paths
from apex_refinery.common import layout
from apex_refinery.common.files import content_hash, file_hash
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify
from apex_refinery.repository.transaction import Rewrite

_COMMAND = f"{layout.SLASH_COMMANDS}/apex_improve_skill.md"
_FILES_THROUGH_APEX = b"apex improve-skill"


def replace_own_command(
    repository: Repository, notify: Notify, *, is_first: bool
) -> tuple[dict[str, bytes], dict[str, Rewrite]]:
    """The originals to keep, and Apex's command in place of the source and of each agent's copy."""
    source, root = repository.at(_COMMAND), repository.root
    if not (root / source).is_file() or not (is_first or source in repository.records.adopted):
        return {}, {}
    originals: dict[str, bytes] = {}
    rewrites: dict[str, Rewrite] = {}
    for path in (source, *installed_paths(source)):
        file = root / path
        if not file.is_file() or _FILES_THROUGH_APEX in (data := file.read_bytes()):
            continue
        if file.resolve() != file or repository.worktree.ignored([path]):
            if path == source or file.resolve() != root / source:
                notify(f"{path} does not file through Apex, and is a link or ignored. Replace it yourself.")
            continue
        rewrites[path] = Rewrite(layout.shipped_text(_COMMAND).encode(), file_hash(file))
        if data not in originals.values():
            kept = _free_path(repository, file.stem, data)
            originals |= {} if (root / kept).exists() else {kept: data}
            notify(f"{path} now files proposals through Apex. Your original is {kept}.")
    return originals, rewrites


def _free_path(repository: Repository, stem: str, data: bytes) -> str:
    folder = repository.at(layout.ADOPTED_VIEWS)
    is_taken = (repository.root / folder / f"{stem}.md").exists()
    return f"{folder}/{stem}-{content_hash(data)[-8:]}.md" if is_taken else f"{folder}/{stem}.md"
