"""Schemas and templates that an older Apex copied in, once this one has a field that they lack."""

import json

import pytest

ORIGINALS = "18_registry/originals.json"
SCHEMA = "26_schemas/records/proposal.schema.json"
FIELD = "root_cause"


def as_original(repo, path):
    originals = json.loads(repo.read(ORIGINALS))
    originals["files"][path] = repo.read(path)
    repo.write(ORIGINALS, json.dumps(originals))


def edit_schema(repo, edit):
    schema = json.loads(repo.read(SCHEMA))
    edit(schema)
    repo.write(SCHEMA, json.dumps(schema, indent=2) + "\n")


def without_the_field(schema):
    del schema["properties"][FIELD]
    schema["required"] = [name for name in schema["required"] if name != FIELD]


@pytest.fixture
def older(repo):
    edit_schema(repo, without_the_field)
    as_original(repo, SCHEMA)
    repo.commit()
    return repo


def test_an_unedited_copy_counts_as_todays_before_and_during_the_upgrade(older):
    older.git("switch", "-qc", "work")
    older.propose("Forgot the name", "--root-cause", "No step says to")
    assert not older.findings("--base", "main")
    older.apex("init", "--upgrade", "--install-from", "apex-refinery @ git+https://example.com/apex@4567def")
    assert FIELD in older.read(SCHEMA)
    assert not [it for it in older.findings("--base", "main") if it["severity"] == "error"]


def test_an_unedited_template_counts_as_todays(repo):
    template = "14_templates/records/proposal.yaml.j2"
    repo.write(template, "id: {{ a_value_that_is_gone }}\n")
    as_original(repo, template)
    repo.commit()
    assert "No step says to" in repo.read(repo.propose("Forgot", "--root-cause", "No step says to")["path"])
    assert not repo.findings()


def test_an_edited_copy_that_refuses_a_new_field_is_cured_by_its_remedy(older):
    edit_schema(older, lambda schema: schema.update(title="Our proposals"))
    older.commit()
    asked = ("improve-skill", "greet", "--failure", "Forgot the name", "--root-cause", "No step says to")
    assert "apex init --upgrade" in older.refused(*asked)
    older.apex("init", "--upgrade", "--install-from", "apex-refinery @ git+https://example.com/apex@4567def")
    older.apex(*asked)
    assert "Our proposals" in older.read(SCHEMA)


def test_a_branch_cannot_pass_the_bases_edit_off_as_an_original(repo):
    repo.replace("apex.yaml", "policy: record", "policy: approval")
    edit_schema(repo, without_the_field)
    repo.commit()
    repo.git("switch", "-qc", "work")
    as_original(repo, SCHEMA)
    repo.commit()
    (found,) = repo.findings("--base", "main")
    assert (found["path"], found["severity"]) == (ORIGINALS, "error")
    repo.propose("Forgot the name", "--root-cause", "No step says to")
    assert any(FIELD in it["message"] for it in repo.findings("schema", "--base", "main"))
