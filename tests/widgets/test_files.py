"""Widgets that are files in the repository."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common.errors import ApexError
from apex_refinery.widgets.backends.files import parse_file, with_instructions
from stand_in import StandIn
from widget_service import DIRECTIVE, HELP

FILE = "widgets/shop/help.yaml"
YAML = "# Ours.\ntitle: Hélp   # shown\nconfig:\n  instructions: |  # the prompt\n    Be brief.\n\n  model: own-model\nday: 2020-01-01\n"
SPELLINGS = {
    "block.yaml": ("# é😀\nconfig:\n  instructions: ", "|\n    Old.", "\n\n  # kept\n  model: m\n"),
    "folded.yaml": (
        "\ufeffconfig:\r\n    instructions: ",
        ">-\r\n        Old\r\n        text.",
        "\r\nid: 1.10\r\n",
    ),
    "plain.yml": ("config:\n  instructions: ", "Old", "  # kept\n"),
    "last.yaml": ("a: .nan\nconfig:\n  instructions: ", "|-\n   Old", ""),
    "flow.yaml": ("config: {instructions: ", "'Old'", ", model: m}"),
    "tabs.json": (
        '{"x": {"config": {"instructions": "no"}},\r\n\t"config" : {"n": 1.50, "instructions":',
        '"Old \\u00e9"',
        " }}",
    ),
}


@pytest.fixture
def local(site):
    """No environment is named, and the default runner says where models are served."""
    with StandIn() as site.service:
        site.write(FILE, YAML)
        site.settings(
            experiments={"runner": {"kind": "openai", "base_url": site.service.url, "model": "default"}}
        )
        yield site


@pytest.mark.parametrize("name", SPELLINGS)
@settings(max_examples=40, deadline=None)
@given(text=st.text(st.sampled_from(" \n\r\t#:-'\"\\|>aé😀\x85\u2028\x7f"), min_size=1, max_size=12))
def test_only_the_instructions_bytes_change(name, text):
    head, old, tail = SPELLINGS[name]
    written = with_instructions(name, (head + old + tail).encode(), text)
    assert parse_file(name, written)["config"]["instructions"] == text
    assert written.startswith(head.encode()) and written.endswith(tail.encode())


@pytest.mark.parametrize(
    "text", ["config: {instructions: &a Old}\nb: *a\n", "b: &a {instructions: Old}\nconfig: *a\n"]
)
def test_instructions_that_yaml_shares_are_not_patched(text):
    with pytest.raises(ApexError, match="without changing something else"):
        with_instructions("w.yaml", text.encode(), "New")


def test_play_uses_the_widgets_own_instructions_and_model(local):
    assert local.play()["reply"] == "Fixed it"
    local.play("--model", "other")
    asked = [(it.system, it.body["model"]) for it in local.service.requests]
    assert asked == [("Be brief.", "own-model"), ("Be brief.", "other")]


def test_a_patch_and_its_rollback_commit_both_files_together(local):
    patched = local.patch("Be kind.\n\nAlways.\n")
    assert local.read(FILE) == YAML.replace("Be brief.", "Be kind.\n\n    Always.")
    assert {FILE, "13_skills/widgets/local/shop/help.md"} < set(
        local.git("show", "--name-only", patched["commit"]).split()
    )
    assert local.findings() == []
    local.apex("rollback", patched["proposal"], "--reason", "No")
    assert local.read(FILE) == YAML and not local.git("status", "--porcelain")


def test_a_direct_edit_of_the_instructions_is_drift_and_of_the_rest_is_not(local):
    local.widget("adopt")
    local.replace(FILE, "own-model", "newer")
    assert local.findings() == []
    assert "uncommitted edits" in local.patch("New.", code=1)["error"]
    local.replace(FILE, "Be brief.", "Be rude.")
    (found,) = local.findings()
    assert (found["rule"], found["path"]) == ("drift-edited", FILE)
    local.widget("restore", "--yes")
    assert local.read(FILE) == YAML.replace("own-model", "newer")


def test_a_branch_cannot_hide_an_edit_by_pointing_elsewhere(local):
    local.widget("adopt")
    local.git("switch", "-qc", "work")
    local.write("decoy/shop/help.yaml", YAML)
    local.replace(FILE, "Be brief.", "Be rude.")
    local.settings(widgets={"environments": {"local": {"folder": "decoy"}}})
    assert local.rules("--base", "main") == {"drift-edited"}


def test_an_experiment_plays_variants_on_the_widgets_model(local):
    local.widget("adopt")
    result = local.apex("experiment", "run", local.design(cases=8, rounds=1), "--yes", "--json").json
    assert result["winner"] == "B" and local.read(FILE) == YAML
    asked = {(it.system, it.body["model"]) for it in local.service.requests}
    assert asked == {("Be brief.", "own-model"), (f"Be brief.\n\n{DIRECTIVE}", "own-model")}


def test_a_sites_own_widget_hides_a_system_wide_one_and_is_never_patched_in_its_place(local):
    local.write(
        "widgets/system-wide/shared.json", json.dumps({"id": "help", "config": {"instructions": "All."}})
    )
    local.commit()
    assert local.widget("show")["owner"] == "shop"
    local.patch("Everyone.", at=("--site", "blog", "--id", "help"))
    assert (
        yaml.safe_load(local.read("widgets/system-wide/shared.json"))["config"]["instructions"] == "Everyone."
    )
    local.write("widgets/blog/help.yaml", YAML)
    assert "lists no widgets that are help (system-wide" in local.findings()[0]["message"]


def test_a_broken_file_is_named(local):
    local.write(FILE, "config: {model: m}")
    assert f"{FILE}: config.instructions: it is missing" in local.refused("widget", "show", *HELP)
