"""What an agent loads with a skill. None of these repositories has had `apex init`."""

import json

import pytest

from apex_refinery.repository.repository import Repository
from apex_refinery.repository.session import settled_worktree
from apex_refinery.repository.subjects.load_graph import LoadGraph, files_loaded_by, subjects_loading
from apex_refinery.repository.workspace import Workspace
from support import GREET, Repo, posix_only, skill_text, unpack_public

PLUGIN = "plugins/git"
COMMIT = f"{PLUGIN}/skills/commit-message"
FILES = (
    *("shared/rules.md", "shared/more rules.md", "shared/run.sh", "shared/table.json", "scripts/check.py"),
    *("src/app.py", "docs/plans/today.md", "README.md", "STYLE.md", "package.json"),
    *("skills/greet/evals/guide.md", "skills/greet/evals/evals.json"),
)


def inventory_of(repo, settings=""):
    worktree = settled_worktree(repo.root, print)
    return Workspace(Repository(worktree, {"apex.yaml": f"schema_version: 1\n{settings}"})).inventory


def loaded(repo, skill="skills/greet", settings=""):
    inventory = inventory_of(repo, settings)
    return files_loaded_by(inventory, inventory.subjects[skill])


@pytest.fixture
def plain(tmp_path):
    repo = Repo.create(tmp_path / "plain")
    for path in FILES:
        repo.write(path, "Text.\n")
    return repo


SENTENCES = {
    "Follow [the rules](../../shared/rules.md#tone).": ["shared/rules.md"],
    "[r]: <../../shared/more rules.md>": ["shared/more rules.md"],
    "[r](../../shared/more%20rules.md)": ["shared/more rules.md"],
    "[r](/shared/rules.md)": ["shared/rules.md"],
    "[r](../../Shared/Rules.md)": ["shared/rules.md"],
    r"Read ..\..\shared\rules.md": ["shared/rules.md"],
    '<a href="../../STYLE.md">style</a>': ["STYLE.md"],
    "@shared/rules.md": ["shared/rules.md"],
    "These matter:\n\n- `shared/rules.md`": ["shared/rules.md"],
    "Read STYLE.md.": ["STYLE.md"],
    "Load `shared/table.json`.": ["shared/table.json"],
    "Read all of `shared/*.md`.": ["shared/more rules.md", "shared/rules.md"],
    "Run `python3 -u scripts/check.py`.": ["scripts/check.py"],
    "```\n./shared/run.sh --all\n```": ["shared/run.sh"],
    'Call "${CLAUDE_SKILL_DIR}"/../../shared/run.sh': ["shared/run.sh"],
    "See [the guide](evals/guide.md).": ["skills/greet/evals/guide.md"],
    "See [goodbyes](../farewell/SKILL.md).": ["skills/farewell/SKILL.md"],
    "Write messages as described in shared/rules.md.": ["shared/rules.md"],
    'hooks:\n  - command: "$CLAUDE_PROJECT_DIR"/shared/run.sh': ["shared/run.sh"],
    "```\nscripts/check.py --all\n```": ["scripts/check.py"],
    "Update `docs/plans/today.md`. Record the outcome in docs/plans/today.md.": [],
    "The handler is in `src/app.py`. Read src/app.py, or [this](../../src/app.py).": [],
    "Save the plan to docs/plans/today.md.": [],
    "Read README.md and package.json.": [],
    "For its cases, see evals/evals.json.": [],
    "See https://example.com/shared/rules.md and [this](../../../shared/rules.md).": [],
}


def test_how_a_skill_names_a_file_decides_whether_it_is_loaded(plain):
    for sentence, files in SENTENCES.items():
        plain.write(GREET, f"{skill_text('greet')}\n{sentence}\n")
        assert loaded(plain) == files, sentence


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_link_is_found_however_the_file_was_saved(plain, encoding):
    text = f"{skill_text('greet')}\nCafé: [r](../../shared/rules.md)\n"
    plain.write(GREET, text.replace("\n", "\r\n").encode(encoding))
    assert loaded(plain) == ["shared/rules.md"]


def test_references_are_followed_through_pages_and_scripts_and_round_a_cycle(plain):
    plain.append(GREET, "See [rules](../../shared/rules.md).\n")
    plain.write("shared/rules.md", "Run `bash shared/run.sh`, as [greet](../skills/greet/SKILL.md) says.\n")
    plain.write("shared/run.sh", 'python "$(dirname "$0")/../scripts/check.py"\n')
    plain.write("scripts/check.py", "import helper\nfrom src import app\n")
    plain.write("scripts/helper.py", "")
    assert loaded(plain) == ["scripts/check.py", "scripts/helper.py", "shared/rules.md", "shared/run.sh"]
    assert loaded(plain, settings="skills: {exclude: [scripts]}") == ["shared/rules.md", "shared/run.sh"]


def test_a_readme_does_not_bring_in_the_whole_project(plain):
    plain.write("skills/greet/README.md", "[style](../../STYLE.md)")
    plain.write("README.md", "[rules](shared/rules.md)")
    plain.append(GREET, "[about](../../README.md)\n")
    assert loaded(plain) == ["README.md"]
    plain.append(GREET, "[mine](README.md)\n")
    assert loaded(plain) == ["README.md", "STYLE.md"]


def test_a_plugin_s_parts_are_loaded_with_its_skills(plain):
    server = {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/src/server.js"]}
    parts = {
        ".claude-plugin/plugin.json": json.dumps({"commands": "./extra", "mcpServers": {"s": server}}),
        "agents/reviewer.md": "",
        "extra/ship.md": "",
        "hooks/hooks.json": json.dumps({"command": '"${CLAUDE_PLUGIN_ROOT}"/tools/guard.sh'}),
        "src/server.js": "require('./tools')",
        "src/tools.js": "",
        "tools/guard.sh": "",
    }
    for name, text in {**parts, "README.md": "", "src/unused.js": "", "hooks/tests/a.py": ""}.items():
        plain.write(f"{PLUGIN}/{name}", text)
    assert loaded(plain, COMMIT) == [f"{PLUGIN}/{name}" for name in parts]
    assert loaded(plain) == []


def test_a_marketplace_can_define_a_plugin(plain):
    hidden = "13_skills/skill_refinery/experiments/helper"
    entries = [{"name": "git", "source": f"./{PLUGIN}"}, {"source": "./", "skills": [f"./{hidden}"]}]
    plain.write(".claude-plugin/marketplace.json", json.dumps({"plugins": entries}))
    plain.write(f"{PLUGIN}/commands/ship.md", "")
    plain.write(f"{hidden}/SKILL.md", skill_text("helper"))
    assert loaded(plain, COMMIT) == [".claude-plugin/marketplace.json", f"{PLUGIN}/commands/ship.md"]
    assert loaded(plain) == [".claude-plugin/marketplace.json", f"{hidden}/SKILL.md"]


@pytest.mark.parametrize("text", ["", "[]", '{"plugins": 1, "metadata": 2}', '{"plugins": [1]}', "[" * 9999])
def test_a_broken_manifest_is_still_a_part(plain, text):
    manifests = [".claude-plugin/marketplace.json", ".claude-plugin/plugin.json"]
    for path in manifests:
        plain.write(path, text)
    assert loaded(plain) == manifests


def test_changed_paths_give_the_subjects_that_load_them(plain):
    plain.append(GREET, "See [rules](../../shared/rules.md).\n")
    plain.append("skills/farewell/SKILL.md", "First do as [greet](../greet/SKILL.md) says.\n")
    plain.commit()
    plain.git("rm", "-q", "shared/rules.md")

    def loading(*paths):
        return [it.path for it in subjects_loading(inventory_of(plain), paths)]

    assert loading("shared/rules.md") == ["skills/farewell", "skills/greet"]
    assert loading("skills/farewell/gone.md") == ["skills/farewell"]
    assert loading("src/app.py", "skills/greet/evals/evals.json") == []


@posix_only
def test_symbolic_links_are_followed(plain):
    (plain.root / "common").symlink_to("shared")
    (plain.root / "skills/greet/style.md").symlink_to("../../STYLE.md")
    plain.write("STYLE.md", "Read common/rules.md.\n")
    plain.commit()
    assert loaded(plain) == ["common", "shared/rules.md"]
    assert [it.path for it in subjects_loading(inventory_of(plain), ["STYLE.md"])] == ["skills/greet"]


def test_public_skills_attach_nothing_by_accident(tmp_path):
    unpack_public("real-skills.tar.gz", tmp_path)
    repo = Repo.create(tmp_path / "real-skills", {})
    for path in ("README.md", "CLAUDE.md", "package.json", "src/index.ts", "src/app.py", "tsconfig.json"):
        repo.write(path, "")
    assert LoadGraph(inventory_of(repo)).attached == {}


@posix_only
def test_files_beside_a_linked_skill_file_and_behind_a_plugin_s_link_are_loaded(plain):
    plain.write(".claude/skills/greet/run.py", "")
    (plain.root / ".claude/skills/greet/SKILL.md").symlink_to(f"../../../{GREET}")
    plain.write(f"{PLUGIN}/.claude-plugin/plugin.json", "{}")
    (plain.root / PLUGIN / "commands").mkdir()
    (plain.root / PLUGIN / "commands/more").symlink_to("../../../docs/plans")
    plain.commit()
    assert loaded(plain) == [".claude/skills/greet/run.py"]
    assert {"docs/plans/today.md", f"{PLUGIN}/commands/more"} < set(loaded(plain, COMMIT))


def test_a_manifest_brings_back_a_skill_from_an_excluded_folder(plain):
    plain.write(".claude-plugin/plugin.json", '{"skills": "./vendor"}')
    for folder in ("vendor/other", "skills/private"):
        plain.write(f"{folder}/SKILL.md", skill_text("other"))
    found = loaded(plain, settings="skills: {exclude: [vendor, skills/private]}")
    assert found == [".claude-plugin/plugin.json", "vendor/other/SKILL.md"]
