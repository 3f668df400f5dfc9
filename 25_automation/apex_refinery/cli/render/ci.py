"""The commands that CI systems read from a log: writing one, and keeping other text from being one."""

from apex_refinery.common.text import visible


def annotation(severity: str, path: str | None, line: int | None, title: str, *texts: str) -> str:
    """One of GitHub's workflow commands."""
    place = (f"file={_property(path)}," if path is not None else "") + (f"line={line}," if line else "")
    return f"::{severity} {place}title={_property(title)}::{'%0A'.join(map(_escaped, texts))}"


def without_commands(text: str) -> str:
    """CI runners obey `##[command]` and `##vso[command]` anywhere in a line of a log."""
    return text.replace("##[", "## [").replace("##vso[", "## vso[")


def _escaped(text: str) -> str:
    return visible(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _escaped(text).replace(":", "%3A").replace(",", "%2C")
