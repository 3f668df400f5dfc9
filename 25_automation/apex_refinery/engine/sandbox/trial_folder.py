"""A trial's folder: writing files into it, and finding what changed."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.text import read_bytes
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.trial import NOT_REPORTED

_TOOL_FOLDERS = ("__pycache__", "node_modules", ".venv")


def write_files(folder: Path, files: Mapping[str, bytes], executable: Collection[str]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if name in executable:
            path.chmod(0o755)


def changes(folder: Path, given: Mapping[str, bytes]) -> tuple[dict[str, bytes], tuple[str, ...]]:
    """The files made or changed, and those removed. Links are not followed: this runs outside the sandbox."""
    written, room = {}, limits.TRIAL_FILE_BYTES
    for parent, folders, names in () if folder.is_symlink() else os.walk(folder):
        folders[:] = [name for name in folders if name not in _TOOL_FOLDERS]
        for path in (Path(parent, name) for name in names):
            if path.is_symlink() or not path.is_file():
                continue
            name = path.relative_to(folder).as_posix()
            content = _content(path, room + len(given.get(name, b"")))
            if content != given.get(name):
                written[name], room = content, room - len(content)
            if len(written) > limits.TRIAL_FILES:
                raise InfrastructureError(f"it wrote more than {limits.TRIAL_FILES:,} files", NOT_REPORTED)
    return dict(sorted(written.items())), tuple(name for name in given if not os.path.isfile(folder / name))


def _content(path: Path, limit: int) -> bytes:
    try:
        return read_bytes(path, limit)
    except Unreadable as error:
        raise InfrastructureError(f"cannot keep {path.name}: {error}", NOT_REPORTED) from None
