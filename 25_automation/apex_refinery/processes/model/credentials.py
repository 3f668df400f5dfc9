"""Credentials in a process's files. A fault never quotes one, and a reference to a secret is not one."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common.redaction import find_secrets
from apex_refinery.common.validation import ValidationError, parse
from apex_refinery.engine.human_queue.forms import read_form
from apex_refinery.engine.spec import refuse_credentials
from apex_refinery.processes.model.faults import Fault

# An expression, or a reference to the engine's own store of secrets.
_REFERENCE = re.compile(r"""\A=|[$#{]\{|\bsecrets\.|\A["']?(?:secret|SPIFF_SECRET):""")
_SECRET_REFERENCE = re.compile(r"secret:[\w.-]+|\{\{\s*secrets\.[\w.-]+\s*\}\}")
_FEEL_STRING = re.compile(r'=\s*"([^"]*)"')


def credentials_in_graph(root: Xml, text: str) -> Iterator[Fault]:
    """A fault never quotes the value. The text is read too, because the parser drops comments."""
    for secret in find_secrets(text):
        ids = re.findall(r"""\sid=["']([\w.-]+)["']""", text[: secret.start])
        line = text.count("\n", 0, secret.start) + 1
        yield Fault("credential", ids[-1] if ids else None, "it holds a credential", line=line)
    pending = [(root, root.get("id"))]
    while pending:
        xml, owner = pending.pop()
        pending += [(child, child.get("id", owner)) for child in xml]
        if _is_named_credential(xml):
            yield Fault("credential", owner, "it holds a credential")


def credentials_in_bindings(document: object, text: str) -> Iterator[Fault]:
    root = parse(document, dict[str, Any])
    found = [
        Fault("credential", id, "it holds a credential", in_bindings=True, line=error.line_in(text))
        for section in ("tasks", "people", "commands", "fixtures")
        for id, task in parse(root.get(section), dict[str, Any], section).items()
        if (error := _credential_error(_without_types(_without_references(task)), section, id))
    ]
    yield from found
    secrets = (it for it in find_secrets(text) if not _is_type(text[it.start : it.end].rstrip(",}")))
    for secret in () if found else secrets:
        line = text.count("\n", 0, secret.start) + 1
        yield Fault("credential", None, "It holds a credential", in_bindings=True, line=line)


def is_credential(name: str, value: object) -> bool:
    """Whether the bindings would be refused for giving this value to a variable of this name."""
    return bool(_credential_error({name: value}) or find_secrets(f"{name}: {value}"))


def _without_references(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_references(it) for key, it in value.items()}
    return None if isinstance(value, str) and _SECRET_REFERENCE.fullmatch(value) else value


def _is_type(word: str) -> bool:
    """`sets: {password: string?}` looks like a password to the scan of the text."""
    try:
        return bool(read_form({"field": word}))
    except ValidationError:
        return False


def _without_types(task: object) -> object:
    """`sets` may name a variable `token`, and gives only its type."""
    return {key: it for key, it in task.items() if key != "sets"} if isinstance(task, dict) else task


def _is_named_credential(xml: Xml) -> bool:
    """Extensions hold headers, properties and inputs as a name and a value."""
    name = xml.get("key") or xml.get("target") or xml.get("name") or ""
    words = re.sub(r"\.|(?<=[a-z])(?=[A-Z])", "_", name)  # As in `authentication.clientSecret`.
    value = _literal(xml)
    return bool(name and value and _credential_error({words: value}))


def _literal(xml: Xml) -> str:
    given = (*map(xml.get, ("value", "source", "stringValue")), xml.findtext("{*}string"), xml.text)
    value = next(filter(None, given), "").strip()
    quoted = _FEEL_STRING.fullmatch(value)
    value = quoted[1] if quoted else value
    return "" if _REFERENCE.search(value) else value


def _credential_error(value: object, *keys: str) -> ValidationError | None:
    try:
        refuse_credentials(value, *keys)
    except ValidationError as error:
        return error
    return None
