"""Taking commands out of what Apex prints, and running them as a user would."""

import re
import shlex

_AGREES = ("approve", "reject", "prove")


def commands_in(text):
    """Those between backticks, and the one after `Next:`."""
    quoted = re.findall(r"`((?:apex|git) [^`]+)`", text)
    return quoted + re.findall(r"(?m)^Next: ((?:apex|git) .+?)(?:  +.*)?$", text)


def follow(repo, *commands, code=0, **placeholders):
    """Fills in the words in capitals, and agrees where a terminal would ask. Returns what each said."""
    values, said = {"TEXT": "As intended", "REASON": "As intended"} | placeholders, []
    for command in commands:
        program, *words = (values.get(word, word) for word in shlex.split(command))
        if program == "git":
            said.append(repo.git(*words))
        else:
            agrees = words[0] in _AGREES or words[:2] == ["experiment", "run"]
            result = repo.apex(*words, *["--yes"] * (agrees and "--yes" not in words), code=code)
            said.append(result.out + result.err)
    return said
