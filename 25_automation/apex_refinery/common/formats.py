"""The version of what Apex stores. A file that states none is of version 1."""

from pathlib import Path

from apex_refinery.common.errors import ApexError

SCHEMA_VERSION = 1
_STATE_VERSION = "schema_version"


def is_newer(document: object) -> bool:
    version = document.get("schema_version") if isinstance(document, dict) else None
    return isinstance(version, int) and version > SCHEMA_VERSION


def refuse_newer(document: object, source: object) -> None:
    """Call it before anything else is read: a newer file may well hold keys that are unknown here."""
    if isinstance(document, dict) and is_newer(document):
        raise ApexError(
            f"{source} is for a newer version of Apex "
            f"(schema_version {document['schema_version']}; this one reads {SCHEMA_VERSION}).",
            "Upgrade apex-refinery.",
        )


def readable_state(folder: Path) -> Path:
    """Refuse a newer version's state folder. Its readers would silently drop what they cannot parse."""
    try:
        stated = (folder / _STATE_VERSION).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return folder
    if not stated[:9].strip().isdigit():
        raise ApexError(
            f"{folder / _STATE_VERSION} does not hold a number.",
            "Write the format's version in it, or delete it if only this version of Apex has run here.",
        )
    refuse_newer({"schema_version": int(stated[:9])}, folder)
    return folder
