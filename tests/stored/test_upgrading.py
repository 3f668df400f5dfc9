"""A later Apex, made by editing a copy of this one, meets a repository that this one governs."""

import compileall
import hashlib
import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest

from apex_refinery import __version__
from apex_refinery.changes.setup.three_way_merge import merged
from apex_refinery.common import layout
from support import PROJECT, Repo, Result

LATER = "99.0.0"
SCHEMA, TEMPLATE = "26_schemas/records/mistake.schema.json", "14_templates/records/mistake.yaml.j2"
LESSON = "14_templates/records/lesson.yaml.j2"
COMMAND, COPY = f"{layout.SLASH_COMMANDS}/apex_improve_skill.md", ".claude/commands/apex/improve_skill.md"
NEW_ROW = (
    "\n  - kind: survey\n    folder: 13_skills/surveys\n    schema: 26_schemas/records/survey.schema.json\n"
    "    registry: 13_skills/surveys.registry.yaml\n    traced: false\n"
)
OWN_ROW = "\n  - kind: runbook\n    folder: runbooks\n    optional: true\n    traced: false\n"
NOTE = ("improve-skill", "greet", "--mistake-only", "--failure", "Forgot the name")


class Later:
    """It has a new kind, a new field, a new command, and other words in its protocol and its workflow."""

    def __init__(self, folder):
        self.folder, package = folder, Repo(folder / "apex_refinery")
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PROJECT / "25_automation/apex_refinery", package.root, ignore=ignored)
        assets = self.assets = Repo(package.root / "assets")
        for place in layout.shipped_files():
            assets.write(place, layout.shipped_text(place))
        package.replace("__init__.py", f'"{__version__}"', f'"{LATER}"')
        package.replace("repository/catalog.py", '"persona", "command")', '"persona", "command", "survey")')
        last = "    capture: CaptureRef | UnsetType = UNSET\n"
        new = '    mood: str | None = __import__("os").environ.get("MOOD")\n'
        package.replace("repository/record_types.py", last, last + new)
        assets.append(layout.CATALOG, NEW_ROW)
        assets.write("26_schemas/records/survey.schema.json", '{"type": "object"}\n')
        assets.append(TEMPLATE, "{% if mood %}\nmood: {{ mood }}\n{% endif %}\n")
        assets.replace(SCHEMA, '{"const": 1},\n', '{"const": 1},\n    "mood": {"type": "string"},\n')
        assets.write(
            f"{layout.SLASH_COMMANDS}/apex_survey.md", "---\ndescription: Ask around.\n---\nAsk around.\n"
        )
        assets.append(COMMAND, "\nA later line.\n")
        assets.append(layout.PROTOCOL, "\nA later rule.\n")
        assets.replace(f"{layout.SETUP_TEMPLATES}/apex_structure_check.yml.j2", "3.12", "3.99")
        compileall.compile_dir(package.root / "repository", quiet=1)

    def apex(self, repo, *arguments, code=0, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "apex_refinery", *arguments],
            cwd=repo.root,
            env={**os.environ, "PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": "", **environment},
            capture_output=True,
            text=True,
            check=False,
        )
        assert code in (None, done.returncode), done.stdout + done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def upgrade(self, repo, *flags, code=0):
        flags = ("--install-from", "apex-refinery @ git+https://example.com/apex@99", *flags)
        return self.apex(repo, "init", "--upgrade", "--json", *flags, code=code).json

    def rules(self, repo, *flags):
        found = self.apex(repo, "check", "--json", *flags, code=None).json["findings"]
        return {(it["rule"], it["severity"]) for it in found}


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return Later(tmp_path_factory.mktemp("later"))


def edit(repo):
    repo.append(layout.CATALOG, OWN_ROW)
    repo.replace(SCHEMA, '"title": "Mistake"', '"title": "Our mistake"')
    repo.write(TEMPLATE, "{# Ours. #}\n" + repo.read(TEMPLATE))
    repo.append(LESSON, "{# Ours too. #}\n")
    repo.apex("sync", "--write")
    repo.commit("Make them ours")


def test_before_upgrading_work_goes_on_and_no_new_field_is_dropped(repo, later):
    assert later.rules(repo, "--base", "HEAD") == set()
    assert repo.load(later.apex(repo, *NOTE, "--json", MOOD="glum").json["path"])["mood"] == "glum"
    repo.write(TEMPLATE, "{# Ours. #}\n" + repo.read(TEMPLATE))
    head = repo.head
    said = later.apex(repo, *NOTE[:-1], "Was curt", "--json", code=2, MOOD="glum").json
    assert "no place for mood" in said["error"] and "--upgrade" in said["remedy"] and repo.head == head
    assert "apex init --upgrade" in later.apex(repo, "status").out
    assert "apex init --upgrade" in later.apex(repo, "doctor", code=None, HOME=str(repo.root.parent)).out
    assert "--upgrade" not in repo.apex("status").out


def test_edits_survive_in_a_shallow_clone_and_one_revert_undoes_it(repo, later, tmp_path):
    edit(repo)
    repo = repo.clone(tmp_path / "shallow", "--depth=1", "--config=core.autocrlf=true")
    base, before = repo.head, repo.snapshot()
    planned = later.upgrade(repo, "--dry-run")
    assert repo.snapshot() == before
    done = later.upgrade(repo)

    assert done["outcomes"] == planned["outcomes"]
    assert done["outcomes"] == {
        **dict.fromkeys((layout.CATALOG, SCHEMA, TEMPLATE), "merged"),
        **dict.fromkeys((layout.PROTOCOL, layout.WORKFLOW, layout.ORIGINALS, COMMAND, COPY), "replaced"),
        "13_skills/surveys/.gitkeep": "added",
        "26_schemas/records/survey.schema.json": "added",
        f"{layout.SLASH_COMMANDS}/apex_survey.md": "added",
        ".claude/commands/apex/survey.md": "added",
    }
    assert repo.read(layout.CATALOG).endswith(NEW_ROW + OWN_ROW)
    assert repo.read(TEMPLATE) == "{# Ours. #}\n" + later.assets.read(TEMPLATE)
    assert "Our mistake" in repo.read(SCHEMA) and "Ours too" in repo.read(LESSON)
    assert "apex@99" in repo.read(layout.WORKFLOW) and "3.99" in repo.read(layout.WORKFLOW)
    assert repo.git("status", "--porcelain") == ""
    assert {severity for _, severity in later.rules(repo, "--base", base)} == {"warning"}
    assert later.upgrade(repo)["outcomes"] == {}
    assert "Upgrade apex-refinery" in repo.refused("init", "--upgrade")

    used = repo.copy(tmp_path / "used")
    assert used.load(later.apex(used, *NOTE, "--json", MOOD="glum").json["path"])["mood"] == "glum"
    repo.git("revert", "--no-edit", done["commit"])
    repo.apex("sync", "--write")
    assert repo.findings() == []
    assert all(
        it.endswith(("registry.yaml", "ledger.yaml")) for it in repo.git("diff", "--name-only", base).split()
    )


def test_a_conflict_changes_nothing_until_its_file_is_kept(repo, later):
    repo.append(layout.PROTOCOL, "\nOur rule.\n")
    repo.commit()
    before = repo.snapshot()
    stopped = later.upgrade(repo, code=1)
    assert repo.snapshot() == before and stopped["outcomes"][layout.PROTOCOL] == "conflict"
    assert repo.read(stopped["new_versions"][layout.PROTOCOL]) == later.assets.read(layout.PROTOCOL)
    assert "not a file that Apex ships" in later.upgrade(repo, "--keep", "nothing.md", code=2)["error"]

    assert later.upgrade(repo, "--keep", layout.PROTOCOL)["outcomes"][layout.PROTOCOL] == "kept"
    assert repo.read(layout.PROTOCOL).endswith("Our rule.\n")
    assert "--upgrade" not in later.apex(repo, "status").out


def test_without_the_originals_only_untouched_copies_are_replaceable(repo, later):
    repo.remove(layout.ORIGINALS)
    edit(repo)
    outcomes = later.upgrade(repo, code=1)["outcomes"]
    assert outcomes[layout.PROTOCOL] == "replaced"
    conflicts = {path for path, outcome in outcomes.items() if outcome == "conflict"}
    assert conflicts == {layout.CATALOG, SCHEMA, TEMPLATE, LESSON}


def test_it_refuses_uncommitted_edits_and_a_ci_that_it_cannot_pin(repo, later):
    repo.write(TEMPLATE, "{# Ours. #}\n" + repo.read(TEMPLATE))
    before = repo.snapshot()
    assert "not committed" in later.upgrade(repo, code=1)["error"]
    assert "--install-from" in later.apex(repo, "init", "--upgrade", code=2).err
    assert repo.snapshot() == before


def test_a_nested_tree_under_approval_gets_the_new_wheel(plain, later):
    plain.apex("init", "--dir", "governance", "--policy", "approval")
    plain.git("switch", "-qc", "upgrade")
    assert "apex approve apex.yaml" in later.apex(plain, "init", "--upgrade").out

    (wheel,) = plain.glob(f"governance/{layout.VENDOR}/*")
    sha256 = hashlib.sha256((plain.root / wheel).read_bytes()).hexdigest()
    pinned = plain.load(layout.WORKFLOW)["env"]
    assert LATER in wheel and (pinned["APEX_PACKAGE"], pinned["APEX_PACKAGE_SHA256"]) == (
        f"./{wheel}",
        sha256,
    )
    assert plain.git("status", "--porcelain") == ""
    assert {severity for _, severity in later.rules(plain, "--base", "main")} == {"error"}
    later.apex(plain, "approve", "apex.yaml", "--yes")
    assert later.rules(plain, "--base", "main") == set()


def test_a_rejected_commit_leaves_everything_and_installed_agents_update_afterwards(repo, later, tmp_path):
    home = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": str(tmp_path / "claude")}
    with mock.patch.dict(os.environ, home):
        repo.apex("install", "claude-code")
    edit(repo)
    repo.hook("pre-commit", "exit 1")
    before, head = repo.snapshot(), repo.head
    later.upgrade(repo, code=2)
    assert (repo.snapshot(), repo.head) == (before, head)

    repo.remove(".git/hooks/pre-commit")
    later.upgrade(repo)
    later.apex(repo, "install", "claude-code", **home)
    assert repo.read(COPY) == later.assets.read(COMMAND) and later.rules(repo) == set()


def test_the_same_version_has_nothing_to_do(repo):
    edit(repo)
    head = repo.head
    assert "Nothing was changed" in repo.apex("init", "--upgrade").out and repo.head == head
    assert "--upgrade" in repo.refused("init", "--keep", SCHEMA)
    assert "no settings" in repo.refused("init", "--upgrade", "--policy", "observe")


def test_lines_that_merge_into_something_unusable_are_a_conflict():
    original = layout.shipped_text(layout.CATALOG)
    assert (
        merged(layout.CATALOG, original, original + NEW_ROW.replace("13_skills", "ours"), original + NEW_ROW)
        is None
    )
    schema = json.dumps({"$defs": {"a": {}}, "title": "t", "type": "object", "properties": {}}, indent=1)
    ours = schema.replace('"properties": {}', '"properties": {"x": {"$ref": "#/$defs/a"}}')
    assert merged(SCHEMA, schema, ours, schema.replace('"a"', '"b"')) is None
    assert merged(SCHEMA, schema, ours, schema.replace('"a": {}', '"a": true')) is not None
