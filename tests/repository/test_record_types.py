"""The typed records and settings say what their JSON Schemas say."""

import json

import pytest
from msgspec import inspect

from apex_refinery.common import layout
from apex_refinery.repository.catalog import RECORD_KINDS, CatalogKind
from apex_refinery.repository.facts import TYPES
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.settings import Settings, StatedPolicy
from support import PROJECT

JSON_TYPES = {
    inspect.StrType: {"string"},
    inspect.BoolType: {"boolean"},
    inspect.IntType: {"integer"},
    inspect.FloatType: {"number", "integer"},
    inspect.NoneType: {"null"},
    inspect.ListType: {"array"},
    inspect.VarTupleType: {"array"},
    inspect.DictType: {"object"},
    inspect.StructType: {"object"},
}
JSON_NAMES = {str: "string", int: "integer"}
# Apex writes only whole tokens, and a variant's edit in the form of a proposal's.
STRICTER_IN_EXPERIMENTS = {
    ".controls[].usage.input_tokens cannot hold number",
    ".controls[].usage.output_tokens cannot hold number",
    ".trials[].usage.*.input_tokens cannot hold number",
    ".trials[].usage.*.output_tokens cannot hold number",
    ".variants.*.edit is open in the schema",
}


def schema_at(path):
    return json.loads((PROJECT / path).read_text("utf-8"))


def differences(info, schema, root, place=""):
    """Each way in which the type could not hold what the schema allows, or has a field that it lacks."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    schema = schema.get("then", schema)
    choices = schema.get("enum", [schema["const"]] if "const" in schema else [])
    stated = schema.get("type") or [JSON_NAMES[type(it)] for it in choices]
    options = info.types if isinstance(info, inspect.UnionType) else [info]
    held = {name for it in options for name in JSON_TYPES.get(type(it), {"string"})}
    for name in sorted(set([stated] if isinstance(stated, str) else stated) - held):
        yield f"{place} cannot hold {name}"
    for option in options:
        yield from differences_inside(option, schema, root, place)


def differences_inside(info, schema, root, place):
    if isinstance(info, inspect.LiteralType) and set(info.values) != set(schema["enum"]):
        yield f"{place} has other choices"
    elif isinstance(info, inspect.CollectionType):
        yield from differences(info.item_type, schema["items"], root, f"{place}[]")
    elif isinstance(info, inspect.DictType) and isinstance(schema.get("additionalProperties"), dict):
        yield from differences(info.value_type, schema["additionalProperties"], root, f"{place}.*")
    elif isinstance(info, inspect.StructType) and "properties" not in schema:
        yield f"{place} is open in the schema"
    elif isinstance(info, inspect.StructType):
        fields, properties = {it.encode_name: it for it in info.fields}, schema["properties"]
        yield from (f"{place}.{name} is on one side only" for name in fields.keys() ^ properties.keys())
        for name in fields.keys() & properties.keys():
            if fields[name].required and name not in schema.get("required", ()):
                yield f"{place}.{name} has no default"
            yield from differences(fields[name].type, properties[name], root, f"{place}.{name}")


@pytest.mark.parametrize("kind", RECORD_KINDS)
def test_a_record_has_the_fields_of_its_schema(kind):
    schema = schema_at(f"{layout.SCHEMAS}/records/{kind}.schema.json")
    found = set(differences(inspect.type_info(TYPES[kind].record), schema, schema))
    assert found == (STRICTER_IN_EXPERIMENTS if kind == "experiment" else set())


def test_the_settings_have_the_fields_of_their_schema():
    schema = schema_at(layout.SETTINGS_SCHEMA)
    # `parse_settings` evens these out first.
    sections = ("policies", "commit", "skills", "context", "rules", "agents", "widgets", "experiments")
    assert set(differences(inspect.type_info(Settings), schema, schema)) == {
        ".schema_version is on one side only",
        ".name cannot hold integer",
        ".policy has no default",
        *(f".{section} cannot hold null" for section in sections),
    }
    assert Policy.__struct_fields__ == (*StatedPolicy.__struct_fields__, "further_signers")


def test_a_catalog_row_has_the_fields_of_its_schema():
    schema = schema_at(layout.CATALOG_SCHEMA)
    assert not list(differences(inspect.type_info(list[CatalogKind]), schema["properties"]["kinds"], schema))


def test_a_repository_may_add_keys_and_spell_a_count_as_a_float(repo):
    schema = f"{layout.SCHEMAS}/records/proposal.schema.json"
    repo.write(schema, repo.read(schema).replace('"additionalProperties": false', '"minProperties": 1'))
    template = "14_templates/records/proposal.yaml.j2"
    repo.replace(template, "{{ subject }}", '{{ dict(subject, team="docs") }}\nticket: T-1')
    repo.replace(template, "{{ schema_version }}", "1.0")
    filed = repo.propose()
    record = repo.apex("show", filed["id"], "--json").json["record"]
    assert (record["ticket"], record["subject"]["team"]) == ("T-1", "docs")
    assert repo.findings() == []
