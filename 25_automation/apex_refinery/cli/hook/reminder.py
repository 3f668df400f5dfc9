"""Whether a skill that loads has a memory. Most have none, and a cached list of names says so quickly."""

import json
import os

from apex_refinery.cli.hook.payload import Payload, state_dir


def reminder(payload: Payload, skill: str) -> str | None:
    root = payload.governed_root
    if root is None:
        return None
    cache = os.path.join(state_dir(root), "cache", "remembered.json")
    names = _cached_names(cache)
    if names is not None and skill.rpartition(":")[2].casefold() not in names:
        return None
    from apex_refinery.cli.hook.memory_summary import recall

    return recall(root, skill, cache)


def stamp_of(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


def _cached_names(cache: str) -> list[str] | None:
    try:
        with open(cache, "rb") as file:
            kept = json.load(file)
        is_current = all(stamp_of(path) == stamp for path, stamp in kept["stamps"].items())
        return list(kept["names"]) if is_current else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
