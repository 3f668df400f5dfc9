"""The variables that tie git to one repository, which a git hook passes to whatever it starts."""

import os

# Those of `git rev-parse --local-env-vars` except the user's `-c` settings, and those that change pathspecs.
REDIRECTING = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "COMMON_DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "INDEX_FILE", "CONFIG", "NAMESPACE"),
        *("OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH"),
        *("GRAFT_FILE", "SHALLOW_FILE", "NO_REPLACE_OBJECTS", "REPLACE_REF_BASE"),
        *("PREFIX", "INTERNAL_SUPER_PREFIX"),
        *("GLOB_PATHSPECS", "NOGLOB_PATHSPECS", "ICASE_PATHSPECS", "LITERAL_PATHSPECS"),
    )
)


def environment_without_git_variables() -> dict[str, str]:
    """The environment without them, so that a program finds its repository from its working folder."""
    return {name: value for name, value in os.environ.items() if name not in REDIRECTING}
