"""The variables that a file says an element sets: its form's fields, its result, what its scripts assign."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import read_text
from apex_refinery.common.validation import ValidationError, json_value
from apex_refinery.processes.expressions.expression import read_expression
from apex_refinery.processes.expressions.python import parse_code
from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.model.xml_file import MODEL, attribute, extensions, text_of

_TYPES = {"boolean": "boolean", "checkbox": "boolean", "long": "integer", "integer": "integer"}
_TYPES |= {"number": "number", "double": "number", "object": "object"}
_TYPES |= dict.fromkeys(("array", "checklist", "taglist", "dynamiclist"), "list")
_SET_VARIABLE = re.compile(r"""setVariable(?:Local)?\(\s*["'](\w+)["']""")


class DeclaredField(Struct):
    name: str
    type: str | list[Any]
    is_required: bool = False


def form_fields(xml: Xml, roots: list[Xml], folder: Path) -> list[DeclaredField]:
    """A form is read from the file, or from a file in the same folder."""
    found = list(_camunda_7_fields(xml))
    # A malformed form gives no fields. The conditions still show which variables are needed.
    with suppress(ValueError, OSError, Unreadable, AttributeError, TypeError, KeyError, RecursionError):
        for form in _camunda_forms(xml, roots, folder):
            found += _components(form)
        for it in extensions(xml, "property"):
            if it.get("name") == "formJsonSchemaFilename":
                found += _schema_fields(json.loads(read_text(folder / Path(it.get("value", "")).name)))
    return [it for it in found if it.name and isinstance(it.name, str)]


def _camunda_7_fields(xml: Xml) -> Iterator[DeclaredField]:
    for it in (*extensions(xml, "formField"), *extensions(xml, "formProperty")):
        rules = [rule.get("name") for rule in it.findall(".//{*}constraint")]
        options = [value.get("id", "") for value in it.findall("{*}value")]
        if "readonly" not in rules and it.get("writable") != "false":
            type = options or _TYPES.get(it.get("type", ""), "string")
            name = it.get("variable") or it.get("id", "")
            yield DeclaredField(name, type, "required" in rules or it.get("required") == "true")


def _camunda_forms(xml: Xml, roots: list[Xml], folder: Path) -> Iterator[Any]:
    linked = [attribute(xml, "formRef")]
    for definition in extensions(xml, "formDefinition"):
        id = definition.get("formKey", "").rpartition(":")[2]
        embedded = (it for root in roots for it in root.findall(".//{*}userTaskForm") if it.get("id") == id)
        yield from (json.loads(text_of(it)) for it in embedded)
        linked.append(definition.get("formId", ""))
    named = attribute(xml, "formKey").rpartition(":")[2].rpartition("/")[2]
    for path in sorted(folder.glob("*.form")) if any(linked) or named else ():
        form = json.loads(read_text(path))
        if path.name == named or form.get("id") in filter(None, linked):
            yield form


def _components(form: Any) -> Iterator[DeclaredField]:
    for it in form.get("components", ()):
        if it.get("type") == "group":
            path = f"{it['path']}." if it.get("path") else ""
            yield from (field.replace(name=path + field.name) for field in _components(it))
        elif (name := it.get("key") or it.get("path")) and not (it.get("disabled") or it.get("readonly")):
            options = [value["value"] for value in it.get("values", ())]
            type = _TYPES.get(it.get("type")) or options or "string"
            if it.get("type") != "button":
                yield DeclaredField(name, type, bool(it.get("validate", {}).get("required")))


def _schema_fields(schema: Any) -> Iterator[DeclaredField]:
    for name, it in schema.get("properties", {}).items():
        options = [value for value in it.get("enum", ()) if isinstance(value, str | int | float)]
        type = options or _TYPES.get(str(it.get("type")), "string")
        yield DeclaredField(name, type, name in schema.get("required", ()))


def assigned_by(xml: Xml) -> dict[str, Any]:
    """The variables that an element sets, each with its value if a script gives a constant, or None."""
    holders = [xml, *xml.findall(f"{MODEL}extensionElements/*")]
    names = (attribute(it, key) for it in holders for key in ("resultVariable", "resultVariableName"))
    found: dict[str, Any] = dict.fromkeys(filter(None, names))
    headers = {it.get("key"): it.get("value", "") for it in extensions(xml, "header")}
    found |= dict.fromkeys(_connector_results(headers))
    scripts = [
        xml.find(f"{MODEL}script"),
        *(it for tag in ("preScript", "postScript", "script") for it in extensions(xml, tag)),
    ]
    for script in map(text_of, scripts):
        found |= dict.fromkeys(_SET_VARIABLE.findall(script))
        with suppress(ValueError):
            found |= dict(_python_assignments(parse_code(script)))
    listeners = (it for tag in ("executionListener", "taskListener") for it in extensions(xml, tag))
    for expression in (attribute(it, "expression") for it in (xml, *listeners)):
        found |= dict.fromkeys(_SET_VARIABLE.findall(expression))
    return found


def _connector_results(headers: dict[str | None, str]) -> Iterator[str]:
    """A Camunda 8 connector names them in its task's headers."""
    yield from filter(None, [headers.get("resultVariable")])
    with suppress(ValueError):
        tree = read_expression(ExpressionSource(headers.get("resultExpression") or "null", "feel")).tree
        yield from (str(it.value) for it in getattr(tree, "keys", ()))


def _python_assignments(script: ast.Module) -> Iterator[tuple[str, Any]]:
    """The script is only read."""
    for statement in (it for it in script.body if not isinstance(it, ast.FunctionDef | ast.ClassDef)):
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id, None
        match statement:
            case ast.Assign([ast.Name(name)], value):
                with suppress(ValueError, TypeError, ValidationError):
                    yield name, json_value(ast.literal_eval(value))
