"""`apex init --light`, and what every `init` tells other tools."""

import json
import shutil
import subprocess
import sys

import pytest

from apex_refinery.common.layout import WORKFLOW
from support import GREET, Repo, skill_text

PIN = ("--install-from", "apex-refinery @ git+https://example.com/apex@0123abc")
SCHEMA = ".apex/26_schemas/records/proposal.schema.json"


@pytest.fixture
def light(plain):
    plain.apex("init", "--light", *PIN)
    return plain


def changed(repo, since):
    return repo.git("diff", "--name-only", since).split("\n")


def test_it_adds_few_files_in_one_folder_and_one_commit(plain):
    before = plain.head
    files = plain.apex("init", "--light", "--json").json["files"]
    assert sorted(files) == sorted(changed(plain, before)) and len(files) <= 10
    assert {it for it in files if not it.startswith(".apex/")} == {"apex.yaml", ".prettierignore", WORKFLOW}
    assert plain.git("rev-parse", "HEAD~") == before
    assert plain.findings() == plain.findings("--base", before) == []
    assert plain.apex("init", "--json").json["files"] == []
    assert plain.apex("init", "--upgrade", "--json").json["outcomes"] == {}
    assert "--upgrade" not in plain.apex("status").out


def test_views_are_built_on_demand_and_remember_a_reverted_change(light):
    gone = light.propose("Was curt")
    light.git("revert", "--no-edit", gone["commit"])
    light.propose("Forgot the name")
    written = light.apex("sync", "--json").json["written"]
    (ledger,) = (light.read(it) for it in written if it.endswith("change_ledger.yaml"))
    assert "Forgot the name" in ledger and '"reverted"' in ledger
    assert "Forgot the name" in light.apex("memory", "greet").out
    assert not light.git("status", "--porcelain") and not light.glob(".apex/**/*.registry.yaml")
    light.apex("sync", "--check")
    assert "--full" in light.refused("sync", "--commit")


def test_a_copy_is_in_force_and_a_branchs_copy_cannot_loosen_the_base(light):
    light.replace("apex.yaml", "policy: record", "policy: approval")
    light.commit()
    light.git("switch", "-qc", "work")
    assert "proposal.schema.json" in light.refused("init", "--copy", "nothing.json")
    light.apex("init", "--copy", "proposal.schema.json")
    assert light.findings("--base", "main") == []
    schema = json.loads(light.read(SCHEMA))
    light.write(SCHEMA, json.dumps(schema | {"required": [*schema["required"], "ticket"]}))
    assert "ticket" in light.refused("improve-skill", "greet", "--failure", "Forgot the name")
    assert light.rules("--base", "main") == {"policy-loosened"}


def test_a_copied_script_runs(light):
    light.apex("init", "--copy", "sync_registries.py")
    assert light.script(".apex/25_automation/registry_sync/sync_registries.py", "--check").code == 0


def test_one_command_goes_to_the_full_layout(light):
    light.replace("apex.yaml", "policy: record", "policy: approval")
    light.commit()
    filed = light.propose("Forgot the name")
    light.git("switch", "-qc", "full")
    assert not light.apex("init", "--full", "--json").json["needs_approval"]
    assert light.findings() == light.findings("--base", "main") == []
    assert filed["id"] in light.read(".apex/18_registry/change_ledger.yaml")
    assert light.glob(SCHEMA) and light.glob(".claude/commands/apex/improve_skill.md")
    assert PIN[1] in light.read(WORKFLOW) and "schema-validate" in light.read(WORKFLOW)
    assert not light.git("status", "--porcelain")
    assert light.apex("init", "--full", "--json").json["outcomes"] == {}


def test_a_hand_kept_tree_cannot_be_light(plain):
    plain.write("13_skills/active/SKILL_A_001.yaml", "id: SKILL_A_001\n")
    assert "Leave out --light" in plain.refused("init", "--light")


@pytest.mark.parametrize("flags", [(), ("--light",)])
def test_records_are_marked_as_generated_and_the_users_lines_stay(plain, flags):
    plain.write(".prettierignore", "dist\r\nbuild")
    plain.commit()
    plain.apex("init", *flags, *PIN)
    assert (plain.root / ".prettierignore").read_bytes().startswith(b"dist\r\nbuild\r\n\r\n# Apex")
    before = plain.head
    page = plain.propose()["path"].replace(".yaml", ".md")
    marks = plain.git("check-attr", "linguist-generated", "--", GREET, *changed(plain, before)).split("\n")
    assert [it.partition(":")[0] for it in marks if not it.endswith(": set")] == [GREET, page]


def test_a_skill_at_the_root_is_not_changed_by_it(tmp_path):
    repo = Repo.create(tmp_path / "greet", {})
    repo.write("SKILL.md", skill_text("greet"))
    repo.commit()
    assert "left alone" in repo.apex("init", "--light", *PIN).err
    repo.propose(target=".")
    assert repo.findings() == []


@pytest.mark.parametrize(
    "command",
    [
        (sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache"),
        (sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "--check"),
        ("zizmor", "--offline"),
        ("prettier", "--check"),
    ],
    ids=["ruff", "ruff format", "zizmor", "prettier"],
)
def test_what_init_writes_passes_the_usual_tools(plain, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    plain.apex("init", "--views", "default-branch", *PIN)
    plain.propose()
    done = subprocess.run([*command, "."], cwd=plain.root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
