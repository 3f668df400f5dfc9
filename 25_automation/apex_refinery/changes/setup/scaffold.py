"""The files that `init` adds to a repository: the layout, the CI workflow and the wheel that it installs."""

import base64
import hashlib
import io
import json
import os
import posixpath
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from apex_refinery import __version__
from apex_refinery.checks.gates.structure import required_copies, required_folders
from apex_refinery.checks.gates.truth import installed_paths
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import require_writable
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.repository import templates
from apex_refinery.repository.catalog import files_under
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.history import History
from apex_refinery.repository.originals import shipped_originals
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import Notify

_NAME = "apex-refinery"
_WHEEL = "Wheel-Version: 1.0\nGenerator: apex init\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _package_source(prefix: str) -> tuple[str, dict[str, bytes]]:
    """The requirement that installs this version in CI, and any wheel that the repository must hold for it.

    Apex is not on PyPI, so a bare name would fetch a stranger's package.
    """
    try:
        distribution = metadata.distribution(_NAME)
    except metadata.PackageNotFoundError:
        raise ApexError(
            f"{_NAME} is not installed, so CI has no version to pin.",
            "Install it with pip, or pass --install-from REQUIREMENT or --no-workflow.",
        ) from None
    if requirement := remote_requirement(json.loads(distribution.read_text("direct_url.json") or "{}")):
        return requirement, {}
    path = f"{prefix}{layout.VENDOR}/apex_refinery-{__version__}-py3-none-any.whl"
    return f"./{path}", {path: _wheel(distribution)}


def remote_requirement(origin: dict[str, Any]) -> str | None:
    """From the installer's note of a direct URL (PEP 610). CI has no SSH key, so only HTTPS will do."""
    url = urlsplit(origin.get("url", ""))
    if url.scheme != "https" or url.query or "subdirectory" in origin:
        return None
    address = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl()
    if version_control := origin.get("vcs_info"):
        return f"{_NAME} @ {version_control['vcs']}+{address}@{version_control['commit_id']}"
    sha256 = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
    return f"{_NAME} @ {address}#sha256={sha256}" if sha256 else None


def _wheel(distribution: metadata.Distribution) -> bytes:
    info = f"apex_refinery-{__version__}.dist-info"
    files = dict(sorted(_package_files()))
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (distribution.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    rows = [f"{name},sha256={_record_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)  # Its date is fixed, so the same code gives the same wheel.
            member.external_attr = 0o100644 << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _package_files() -> Iterator[tuple[str, bytes]]:
    package = Path(__file__).parents[2]
    for path in package.rglob("*"):
        name = path.relative_to(package).as_posix()
        if path.is_file() and "__pycache__" not in name and not name.startswith("assets/"):
            yield f"apex_refinery/{name}", path.read_bytes()
    for name in layout.shipped_files():
        yield f"apex_refinery/assets/{name}", (layout.assets() / name).read_bytes()


def _record_hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


class Scaffold(Struct):
    files: dict[str, bytes]
    untracked: list[str]


def committed_but_missing(worktree: Worktree, places: list[str]) -> dict[str, bytes]:
    """HEAD's copy of each of `places` that is gone. Unlike the shipped one, it has the user's edits."""
    missing = [place for place in places if not os.path.lexists(worktree.root / place)]
    if not missing or not worktree.head():
        return {}
    history = History(worktree)
    return {path: history.read(blob.id) for path, blob in history.tree("HEAD", *missing).items()}


def missing_files(
    repository: Repository,
    restored: dict[str, bytes],
    install_from: str | None,
    notify: Notify,
    *,
    is_first: bool,
) -> Scaffold:
    def lacks(path: str) -> bool:
        return path not in restored and not os.path.lexists(repository.root / path)

    def lacking(files: dict[str, bytes]) -> dict[str, bytes]:
        return {path: data for path, data in files.items() if lacks(path)}

    is_light = repository.settings.light
    needs_adr = is_first and not is_light and not repository.records.items["adr"]
    places = [*required_copies(repository), *([layout.FIRST_ADR] if needs_adr else [])]
    files = {repository.at(it): layout.shipped_text(it).encode() for it in places if lacks(repository.at(it))}
    for_agents = {} if is_light else lacking(_command_copies(repository, files | restored))
    if repository.settings.workflow and lacks(layout.WORKFLOW):
        files |= lacking(workflow_files(repository, install_from))
    if is_first and lacks(repository.at(layout.ORIGINALS)):
        originals = shipped_originals(files.get(layout.WORKFLOW), only=places if is_light else None)
        files[repository.at(layout.ORIGINALS)] = originals.as_bytes()
    for folder in required_folders(repository):
        is_filled = any(path.startswith(f"{folder}/") for path in (*files, *restored))
        if not is_filled and not any(files_under(repository.root, folder)):
            files[f"{folder}/.gitkeep"] = b""
    untracked = []
    for path, data in for_agents.items():
        if _can_write(repository, path, notify):
            files[path] = data
            untracked += repository.worktree.ignored([path])
    for path in untracked:
        notify(f"git ignores {path}, so it is not committed. Each teammate gets it by running `apex init`.")
    return Scaffold(files, untracked)


def _command_copies(repository: Repository, coming: dict[str, bytes]) -> dict[str, bytes]:
    sources = (repository.at(it) for it in layout.required_files() if it.startswith(layout.SLASH_COMMANDS))
    texts = {it: coming.get(it) or repository.text_or_shipped(it).encode() for it in sources}
    return {copy: data for source, data in texts.items() for copy in installed_paths(source)}


def _can_write(repository: Repository, path: str, notify: Notify) -> bool:
    """Many people link an agent's folder to their own settings, which are not ours to write in."""
    try:
        require_writable(repository.root, posixpath.dirname(path))
    except ApexError as error:
        notify(f"{path} was not written, so the agent will not find the slash command. {error}")
        return False
    return True


def workflow_files(
    repository: Repository, install_from: str | None, *, afresh: bool = False
) -> dict[str, bytes]:
    """The workflow and any wheel. It pins a wheel of that name that is already there, unless `afresh`."""
    if install_from and redact(install_from) != install_from:
        raise ApexError("--install-from holds a credential.", "Leave it out, and give CI its own access.")
    requirement, files = (install_from, {}) if install_from else _package_source(repository.prefix)
    settings = repository.settings
    # Pinned in the workflow, so that a branch cannot swap the Apex that checks it without changing that file.
    wheels = (
        file.read_bytes() if (file := repository.root / path).exists() and not afresh else data
        for path, data in files.items()
    )
    sha256 = next((hashlib.sha256(data).hexdigest() for data in wheels), None)
    values = {"package": requirement, "sha256": sha256, "default_branch": settings.default_branch}
    layout_values = {"views": settings.views, "light": settings.light}
    text = templates.render_shipped("apex_structure_check.yml.j2", values | layout_values)
    return {layout.WORKFLOW: text.encode(), **files}
