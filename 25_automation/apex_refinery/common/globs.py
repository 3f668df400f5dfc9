"""Path patterns, as users write them in settings."""

import re
from collections.abc import Iterable
from fnmatch import translate


def glob_matcher(globs: Iterable[str]) -> re.Pattern[str]:
    """Matches a relative path that a glob names, or that lies in a folder it names.

    `*` matches `/` too, and `**/` also matches no folder at all. Case counts on every system.
    """
    spellings = {spelling for glob in globs for spelling in (glob, glob.replace("**/", ""))}
    cleaned = sorted(glob.removeprefix("./").strip("/") for glob in spellings)
    return re.compile("|".join(f"{translate(glob)}|{translate(glob + '/*')}" for glob in cleaned) or "(?!)")
