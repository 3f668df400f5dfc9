"""The variables from which the runners in a checkout's settings take their keys."""

import re
from collections.abc import Iterator
from pathlib import Path

from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository

USUAL_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_KEY_OPTIONS = ("api_key_env", "token_env", "secret_env")


def named_keys(checkout: Path | None) -> tuple[str, ...]:
    if checkout is None:
        return ()
    settings = Repository(Worktree.containing(checkout)).settings
    return tuple(dict.fromkeys([*_key_names(settings.experiments), *_key_names(settings.agents)]))


def _key_names(settings: object) -> Iterator[str]:
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key in _KEY_OPTIONS:
            names = map(str, value if isinstance(value, list) else [value])
            # Anything but a plain name may be a key that was pasted there.
            yield from (name for name in names if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name))
        yield from _key_names(value)
