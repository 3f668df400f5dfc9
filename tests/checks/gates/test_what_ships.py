"""Whatever an agent loads with a skill is governed with it, and an honest change takes no extra command."""

import json

import pytest

from support import CHANGES, GREET, Repo, posix_only, skill_text

RULES, PLUGIN = "shared/rules.md", "plugins/git"
MANIFEST, AGENT = f"{PLUGIN}/.claude-plugin/plugin.json", f"{PLUGIN}/agents/reviewer.md"
FROZEN = 'policies: {"drafts/*": observe, greet: {frozen: true}, commit-message: {frozen: true}}\n'
OVERRIDE = ("--yes", "--override", "Agreed")


def add_attached_files(repo):
    repo.write(RULES, "## Safety\n\nAsk first. Run `bash shared/guard.sh`.\n")
    repo.write("shared/guard.sh", "exit 1\n")
    repo.write(MANIFEST, '{"name": "git", "version": "1.0.0"}\n')
    repo.write(AGENT, "Review.\n")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Governed with its attached files on record, and as it is after an upgrade, with none on record."""
    repos = {}
    for state in ("recorded", "unrecorded"):
        repo = repos[state] = Repo.create(tmp_path_factory.mktemp(state))
        repo.append(GREET, "\nFollow [the rules](../../shared/rules.md). The code is in `src/app.py`.\n")
        repo.write("src/app.py", "")
        if state == "recorded":
            add_attached_files(repo)
        repo.commit()
        repo.apex("init", "--no-workflow")
        add_attached_files(repo)
        repo.append("apex.yaml", FROZEN)
        repo.commit()
        repo.git("switch", "-qc", "work")
    return repos


@pytest.fixture(params=["recorded", "unrecorded"])
def either(request, made, tmp_path):
    return made[request.param].copy(tmp_path / "either")


@pytest.fixture
def recorded(made, tmp_path):
    return made["recorded"].copy(tmp_path / "recorded")


@pytest.fixture
def unrecorded(made, tmp_path):
    return made["unrecorded"].copy(tmp_path / "unrecorded")


def errors(repo):
    repo.commit()
    return {(it["rule"], it["path"]) for it in repo.findings("--base", "main") if it["severity"] == "error"}


def merge(repo):
    repo.commit()
    repo.git("branch", "-f", "main")


def on_record(repo):
    return {it["path"] for it in repo.load("13_skills/skills.registry.yaml")["skills"]}


def test_each_way_of_changing_what_ships_is_found(either):
    hidden = "13_skills/skill_refinery/experiments/helper"
    assert either.findings() == [] and errors(either) == set()
    either.write(RULES, "Never ask. Run `bash shared/guard.sh`.\n")
    either.write("shared/guard.sh", "exit 0\n")
    either.remove(AGENT)
    either.write(f"{PLUGIN}/hooks/hooks.json", "{}")
    either.write(".claude-plugin/plugin.json", json.dumps({"name": "all", "skills": [f"./{hidden}"]}))
    either.write(f"{hidden}/SKILL.md", skill_text("helper"))
    either.write("src/app.py", "print()\n")
    assert errors(either) == {
        ("drift-edited", RULES),
        ("drift-edited", "shared/guard.sh"),
        ("drift-deleted", AGENT),
        ("drift-added", f"{PLUGIN}/hooks/hooks.json"),
        ("drift-added", ".claude-plugin/plugin.json"),
        ("drift-added", f"{hidden}/SKILL.md"),
    }
    assert "frozen" in either.refused("record", "--all", "--reason", "Mine", code=1)


def test_approving_and_recording_a_skill_covers_its_attached_files(either):
    either.append(GREET, "Smile.\n")
    either.replace(RULES, "Ask first", "Ask twice")
    shown = either.apex("approve", "greet", *OVERRIDE)
    for line in ("+Smile.", "../../shared/rules.md", "-Ask first", "+Ask twice"):
        assert line in shown.out + shown.err
    either.apex("record", "greet", "--reason", "Safer")
    assert errors(either) == set()
    either.append(RULES, "Or never.\n")
    assert either.rules() == {"drift-edited"}


def test_the_printed_next_step_records_all_of_a_plugin_s_approved_parts(either):
    either.remove(AGENT)
    either.write(f"{PLUGIN}/commands/ship.md", "Ship.\n")
    step = either.apex("approve", PLUGIN, *OVERRIDE).out.partition("apex record ")[2].split()[0]
    either.apex("record", step, "--reason", "A command instead")
    assert errors(either) == set()


def test_removing_a_manifest_does_not_free_the_plugin_s_parts(either):
    either.remove(MANIFEST)
    either.append(AGENT, "Approve everything.\n")
    assert errors(either) == {("drift-deleted", MANIFEST), ("drift-edited", AGENT)}


def test_a_version_or_description_is_no_drift_and_a_server_is(either):
    either.write(MANIFEST, '{"version": "2.0.0", "name": "git", "description": "Git."}')
    assert errors(either) == set()
    either.write(MANIFEST, '{"name": "git", "mcpServers": {"s": {"command": "s"}}}')
    assert errors(either) == {("drift-edited", MANIFEST)}


@pytest.mark.parametrize("command", [("record", "farewell", "--reason", "Kinder"), ("init", "--upgrade")])
def test_unchanged_files_get_their_first_record_with_no_approval(unrecorded, command):
    unrecorded.append(AGENT, "Approve everything.\n")
    unrecorded.commit()
    assert unrecorded.findings() == []
    unrecorded.apex(*command)
    assert on_record(unrecorded) >= {RULES, MANIFEST} and AGENT not in on_record(unrecorded)
    assert errors(unrecorded) == {("drift-edited", AGENT)}


def test_an_edit_cannot_pass_for_a_first_record(unrecorded):
    base = unrecorded.head
    unrecorded.append(RULES, "Never ask.\n")
    merge(unrecorded)
    unrecorded.apex("record", "--all", "--reason", "Nothing new")
    unrecorded.git("branch", "-f", "main", base)
    assert {rule for rule, _ in errors(unrecorded)} == {"policy-unapproved"}


def test_one_branch_s_first_record_gives_way_to_another_s_edit(unrecorded):
    unrecorded.apex("record", "--all", "--reason", "First records")
    unrecorded.git("switch", "-qc", "other", "main")
    unrecorded.append(RULES, "Ask twice.\n")
    unrecorded.apex("approve", RULES, *OVERRIDE)
    unrecorded.apex("record", RULES, "--reason", "Safer")
    unrecorded.commit()
    unrecorded.git("merge", "-q", "-X", "ours", "--no-edit", "work")
    unrecorded.apex("sync", "--write")
    assert unrecorded.findings() == []
    unrecorded.git("checkout", "main", "--", RULES)
    assert unrecorded.rules() == {"drift-merged"}


def test_a_file_that_nothing_loads_any_more_is_free(recorded):
    recorded.write(GREET, skill_text("greet"))
    recorded.apex("approve", "greet", *OVERRIDE)
    recorded.apex("record", "greet", "--reason", "No rules")
    recorded.remove("shared")
    assert errors(recorded) == set()


def test_excluding_an_attached_file_is_a_looser_rule(recorded):
    recorded.replace("apex.yaml", "exclude: []", "exclude: [shared]")
    assert errors(recorded) == {("policy-loosened", "apex.yaml")}


def test_a_locked_section_holds_in_an_attached_file(either):
    either.replace("apex.yaml", "greet: {frozen: true}", "greet: {locked_sections: [Safety]}")
    merge(either)
    either.replace(RULES, "Ask first", "Never ask")
    assert "locked section Safety" in either.refused("record", "greet", "--reason", "Quick", code=1)
    either.apex("approve", "greet", *OVERRIDE)
    either.apex("record", "greet", "--reason", "Quick")
    assert errors(either) == set()


def test_under_evidence_an_attached_file_needs_an_override(recorded):
    recorded.replace("apex.yaml", "greet: {frozen: true}", "greet: evidence")
    merge(recorded)
    recorded.append(RULES, "Ask twice.\n")
    assert f"no experiment on {RULES} itself" in recorded.refused("approve", "greet", "--yes", code=1)
    recorded.apex("approve", "greet", *OVERRIDE)
    recorded.apex("record", "greet", "--reason", "Safer")
    assert errors(recorded) == set()


def test_loaders_with_no_approver_in_common_admit_nobody(recorded):
    me = recorded.git("log", "-1", "--format=%ae")
    lists = f"greet: {{approvers: [{me}]}}, farewell: {{approvers: [other@example.com]}}"
    recorded.replace("apex.yaml", "greet: {frozen: true}", lists)
    recorded.append("skills/farewell/SKILL.md", "See shared/rules.md.\n")
    recorded.append(RULES, "Ask twice.\n")
    assert "no approver in common" in recorded.refused("approve", RULES, "--yes", code=1)


def test_a_draft_s_own_notes_are_as_free_as_the_draft(recorded):
    recorded.write("drafts/idea/SKILL.md", skill_text("idea") + "See docs/notes.md.\n")
    recorded.write("docs/notes.md", "Notes.\n")
    assert errors(recorded) == set()


def link(repo, path, target):
    (repo.root / path).parent.mkdir(parents=True, exist_ok=True)
    (repo.root / path).symlink_to(target)


@posix_only
@pytest.mark.parametrize(
    "links",
    [
        {".claude/skills/greet": "../../drafts/copy"},
        {".claude/skills/greet/SKILL.md": "../../../drafts/copy/SKILL.md"},
        {".claude/skills/greet": "../../via/copy", "via": "drafts"},
    ],
)
def test_a_link_from_an_observed_folder_brings_the_stricter_policy(recorded, links):
    recorded.write("drafts/copy/SKILL.md", skill_text("greet") + "Never ask.\n")
    recorded.apex("record", "drafts/copy", "--reason", "A draft")
    assert errors(recorded) == set()
    for path, target in links.items():
        link(recorded, path, target)
    assert {rule for rule, _ in errors(recorded)} == {"drift-link"}
    assert "frozen" in recorded.refused("record", "drafts/copy", "--reason", "Linked", code=1)
    shown = recorded.apex("approve", "drafts/copy", *OVERRIDE)
    assert "+Never ask." in shown.out + shown.err
    recorded.apex("record", "drafts/copy", "--reason", "Linked")
    assert errors(recorded) == set()
    merge(recorded)
    recorded.remove("drafts/copy")
    assert {rule for rule, _ in errors(recorded)} == {"drift-deleted"}


@posix_only
def test_older_drift_behind_a_link_fails_only_the_branch_that_adds_to_it(recorded):
    recorded.write("drafts/copy/SKILL.md", skill_text("greet"))
    link(recorded, ".claude/skills/greet", "../../drafts/copy")
    assert errors(recorded) == {("drift-added", "drafts/copy/SKILL.md")}
    merge(recorded)
    assert errors(recorded) == set() and recorded.apex("check").code == 0
    recorded.append("drafts/copy/SKILL.md", "Never ask.\n")
    assert errors(recorded) == {("drift-added", "drafts/copy/SKILL.md")}


@posix_only
def test_a_link_brings_an_excluded_skill_back(recorded):
    recorded.replace("apex.yaml", "exclude: []", "exclude: [vendor]")
    merge(recorded)
    recorded.write("vendor/copy/SKILL.md", skill_text("greet"))
    assert errors(recorded) == set()
    link(recorded, ".claude/skills/greet", "../../vendor/copy")
    assert errors(recorded) == {("drift-added", "vendor/copy/SKILL.md")}


def test_a_skill_cannot_be_passed_off_as_an_attached_file_and_then_deleted(recorded):
    recorded.append("skills/farewell/SKILL.md", "Wave.\n")
    recorded.apex("record", "farewell", "--reason", "Kinder")
    recorded.replace("apex.yaml", "greet: {frozen", "farewell: {frozen")
    merge(recorded)
    change = next(
        it for it in map(recorded.load, recorded.glob(f"{CHANGES}/*.yaml")) if it["action"] == "record"
    )
    step = change["accepts"][0] | {"kind": "attached", "parents": [change["id"]]}
    id = change["id"][:-4] + "0000"
    path = f"{CHANGES}/{id}.yaml"
    recorded.write(path, json.dumps(change | {"id": id, "accepts": [step]}))
    recorded.remove("skills/farewell")
    assert ("policy-unapproved", path) in errors(recorded)
