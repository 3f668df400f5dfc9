import os

import pytest

APEX_SKILL = "tree/13_skills/active/SKILL_DEMO_001"


@pytest.mark.parametrize(
    "paths",
    [
        [],
        ["my skills"],
        ["my skills/demo/"],
        ["my skills/demo/SKILL.md"],
        ["my skills/demo/scripts/a.py", "."],
    ],
)
def test_any_path_at_above_or_inside_a_skill_names_it_once(tree, paths):
    tree.skill("my skills/demo", description="")
    tree.write("my skills/demo/scripts/a.py", "")
    assert tree.report(*paths)["skills"] == 1
    assert tree.found(*paths, show=("path",)) == ["my skills/demo/SKILL.md"]


def test_paths_count_from_the_working_directory(tree, monkeypatch):
    tree.skill(description="")
    monkeypatch.chdir(tree.write("demo/scripts/a.py", "").parent)
    assert tree.found(str(tree.root), show=("rule", "path")) == [("missing-description", "../SKILL.md")]
    monkeypatch.chdir("..")
    assert tree.found(show=("rule", "path")) == [("missing-description", "SKILL.md")]


def test_exit_codes(tree):
    tree.skill("good")
    tree.skill("odd", name="other")
    tree.skill("bad", description="")
    tree.write("empty/data.json", "{}")
    commands = [
        "good",
        "odd",
        "odd --strict",
        "bad",
        "gone",
        "empty",
        "empty/data.json",
        "good empty/data.json",
    ]
    assert [tree.run(*command.split())[0] for command in commands] == [0, 0, 1, 1, 2, 2, 2, 0]
    assert "does not exist" in tree.report("gone")["error"]


def test_nested_and_hidden_skills_count_and_dependencies_do_not(tree):
    for folder in ("a", "a/b", "a/more/c", ".claude/skills/d"):
        tree.skill(folder)
    for folder in ("node_modules/x", "a/node_modules/x", ".git/x", "env/lib/x", "a/env/x"):
        tree.skill(folder, description="")
    tree.write("env/pyvenv.cfg", "")
    tree.write("a/env/pyvenv.cfg", "")
    assert tree.report() == {"skills": 4, "findings": []}


@pytest.mark.parametrize("pattern", ["vendor/", "vendor/**", "/vendor/*"])
def test_what_git_ignores_is_skipped_unless_it_is_named(tree, pattern):
    tree.git("init")
    tree.write(".gitignore", f"{pattern}\n*.local.md\n")
    tree.skill("kept")
    tree.write("kept/notes.local.md", "git reset --hard\n")
    tree.skill("vendor/skipped", name="other", body="[a](a.md)\n")
    tree.write("vendor/skipped/a.md", "")
    assert tree.report() == {"skills": 1, "findings": []}
    assert tree.rules("vendor/skipped") == tree.rules("kept", "vendor") == ["name-mismatch"]
    tree.git("add", "--force", "vendor")
    assert tree.rules() == ["name-mismatch"]


def test_a_linked_skill_counts_once_where_it_really_is(tree):
    tree.skill("skills/demo", description="")
    tree.link(".claude/skills/alias", "../../skills/demo")
    tree.link(".agents/skills", "../skills")
    tree.link(".pi/skills/demo/SKILL.md", "../../../skills/demo/SKILL.md")
    assert tree.found(show=("path",)) == ["skills/demo/SKILL.md"]
    assert tree.found(".agents", show=("path",)) == [".agents/skills/demo/SKILL.md"]


def test_a_linked_skill_file_finds_its_neighbours_on_either_side(tree):
    tree.skill("skills/demo", body="[a](references/a.md)\n")
    tree.write("skills/demo/references/a.md", "")
    tree.link(".claude/skills/demo/SKILL.md", "../../../skills/demo/SKILL.md")
    assert tree.run(".claude")[0] == 0


def test_a_lower_case_skill_file_is_named_and_still_checked(tree):
    tree.write("demo/skill.md", tree.text(description="a: b"))
    tree.write("docs/skill.md", "# What a skill is\n")
    tree.skill("docs/inner")
    assert tree.report()["skills"] == 2
    assert tree.found() == [("file-name-case", 1), ("unquoted-colon", 3)]


def test_an_instruction_file_needs_no_front_matter(tree):
    tree.write("AGENTS.md", "\ufeffRun `git push --force`.\n")
    tree.write("agents/reviewer.md", "---\ndescription: Use when: asked\ntools: Read\n---\nReview.\n")
    assert tree.found("AGENTS.md", "agents/reviewer.md") == [
        ("destructive-command", 1),
        ("unquoted-colon", 2),
    ]


@pytest.mark.parametrize("path", [".", f"{APEX_SKILL}.yaml", f"{APEX_SKILL}.playbook.md"])
def test_an_apex_skill_is_linted_with_its_playbook(tree, path):
    tree.write(f"{APEX_SKILL}.yaml", "\ufeffplaybook: 13_skills/active/SKILL_DEMO_001.playbook.md\n")
    tree.write(f"{APEX_SKILL}.playbook.md", "[a](../../gone.json)\n\ngit reset --hard\n".encode("utf-16"))
    assert tree.report(path)["skills"] == 1
    assert tree.found(path) == [("broken-outside-link", 1), ("destructive-command", 3)]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("id: a\nplaybook: gone.md\n", [("missing-playbook", 2)]),
        ("id: a\n", [("missing-playbook", 1)]),
        ("id: a\ntitle: a: b\n", [("invalid-yaml", 2)]),
        ("- a\n", [("invalid-yaml", 1)]),
        ("playbook: books/demo.md\n", []),
    ],
)
def test_an_apex_definition(tree, definition, expected):
    tree.write(f"{APEX_SKILL}.yaml", definition)
    tree.write("tree/books/demo.md", "Steps\n")
    assert tree.found() == expected


def test_a_file_name_that_is_not_text(tree):
    try:
        tree.skill(os.fsdecode(b"caf\xe9"), name="cafe")
    except (OSError, UnicodeError):
        pytest.skip("this file system refuses such names")
    assert "caf\\udce9/SKILL.md:2" in tree.run()[1]
