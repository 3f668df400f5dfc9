"""Where CI can install this very version from. It is not on PyPI, so a bare name would fetch a stranger's."""

import base64
import hashlib
import io
import json
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from apex_refinery import __version__
from apex_refinery.common import layout
from apex_refinery.common.errors import ApexError

_NAME = "apex-refinery"
_WHEEL = "Wheel-Version: 1.0\nGenerator: apex init\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class PackageSource(NamedTuple):
    requirement: str
    files: dict[str, bytes]
    """What the repository must hold for `requirement` to install."""


def package_source(prefix: str) -> PackageSource:
    """The remote that it came from, pinned. For a local source, a wheel to keep in the repository."""
    try:
        distribution = metadata.distribution(_NAME)
    except metadata.PackageNotFoundError:
        raise ApexError(
            f"{_NAME} is not installed, so CI has no version to pin.",
            "Install it with pip, or pass --install-from REQUIREMENT or --no-workflow.",
        ) from None
    if requirement := remote_requirement(json.loads(distribution.read_text("direct_url.json") or "{}")):
        return PackageSource(requirement, {})
    path = f"{prefix}{layout.VENDOR}/apex_refinery-{__version__}-py3-none-any.whl"
    return PackageSource(f"./{path}", {path: _wheel(distribution)})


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
    files |= {
        f"{info}/{name}": (distribution.read_text(name) or "").encode()
        for name in ("METADATA", "entry_points.txt")
    }
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    rows = [f"{name},sha256={_record_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for name, data in files.items():
            member = zipfile.ZipInfo(
                name
            )  # Its default date is fixed, so the same code gives the same wheel.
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
