"""The commands that an agent may run only after asking a person. Each agent's rules come from here."""

from apex_refinery.common import layout

# `install` is here because `install --undo` takes these rules away, and `capture` files private text.
COMMANDS = (
    *("approve", "reject", "record", "review", "rollback", "redact", "install", "capture"),
    *("experiment answer", "widget patch-instructions", "widget adopt", "widget restore"),
)
# `--override` also starts `--override-reason`.
FLAGS = ("--override", "--allow-live", "--accept", "--accept-no-sandbox", "--grant")
# The commands that take FLAGS, for an agent whose rules match only the start of a command.
COMMANDS_WITH_FLAGS = (
    *("experiment run", "experiment select", "retry", "refine", "test"),
    *("prove", "ablate", "cases draft"),
)
REASON = "Apex leaves this decision to a person."

# Each of these would slip a command past its rule.
_OTHER_SPELLINGS = ("apex -C", "apex -- ", "apex.exe", "-m apex_refinery", "run_apex.py")


def shell_patterns() -> list[str]:
    """Globs of whole shell commands, in which `*` matches anything."""
    commands, flags = (f"apex {it}" for it in COMMANDS), (f"apex *{it}" for it in FLAGS)
    return [f"*{it}*" for it in (*commands, *flags, *_OTHER_SPELLINGS, layout.SETTINGS)]
