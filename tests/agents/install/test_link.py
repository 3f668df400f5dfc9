"""Two repositories: `repo` holds the skills, and the failure happens in `app`."""

import shutil
import subprocess
import sys

import pytest

from support import GREET, PROPOSALS, Repo, apex_in, skill_text

COMMIT_MESSAGE = "plugins/git/skills/commit-message"


@pytest.fixture(autouse=True)
def _linked(repo, home):
    assert repo.apex("install", "pi", "--user", "--json").json["link"] == str(repo.root)


def subject_of(project, target, source):
    return source.load(project.propose(target=target)["path"])["subject"]["path"]


def test_another_repository_files_in_the_linked_one_and_says_so(repo, app):
    app.write("notes/failure.txt", "It forgot the name")
    before = app.snapshot(with_git=True)
    said = app.apex("improve-skill", "greet", "--failure-file", "failure.txt", "--json", cwd="notes")
    assert said.err.count(str(repo.root)) == 1
    assert "It forgot the name" in repo.git("show", f"HEAD:{said.json['path']}")
    assert said.json["id"] in app.apex("list", "proposals").out
    assert repo.findings() == [] and app.snapshot(with_git=True) == before


def test_a_command_that_opens_it_twice_says_so_once(repo, app):
    said = app.apex("reject", app.propose()["id"], "--reason", "No", "--yes")
    assert said.err.count("linked checkout") == 1


def test_a_folder_outside_git_files_there_too(repo, home):
    assert home.propose()["path"] in repo.glob(f"{PROPOSALS}/*")
    assert home.apex("memory", "--search", "forgot", "--json").json["total"] == 1


@pytest.mark.parametrize("command", ["check", "check --summary out.md", "sync", "sync --check", "lint ."])
def test_checks_never_act_on_the_link(repo, app, command):
    before = repo.snapshot(with_git=True)
    said = app.refused(*command.split())
    assert "not governed" in said or "No skill found" in said
    assert repo.snapshot(with_git=True) == before


def test_init_governs_the_project_itself(repo, app):
    before = repo.snapshot(with_git=True)
    app.apex("init", "--no-workflow")
    assert app.glob("apex.yaml") and repo.snapshot(with_git=True) == before


@pytest.mark.parametrize(
    ("holder", "folder"),
    [
        ("app", ".claude/skills/greet"),
        ("home", ".claude/skills/greet"),
        ("home", ".claude/plugins/cache/m/p/1.0/skills/greet"),
    ],
)
def test_an_installed_copy_leads_to_its_source(repo, app, request, holder, folder):
    copy = request.getfixturevalue(holder).root / folder
    shutil.copytree(repo.root / "skills/greet", copy)
    typed = [copy, copy / "SKILL.md", folder if holder == "app" else f"~/{folder}", "greet"]
    assert {subject_of(app, target, repo) for target in typed} == {"skills/greet"}


def test_so_does_a_copy_from_before_a_rewrite_and_a_rename(repo, app):
    app.write(".claude/skills/greet/SKILL.md", repo.read(GREET).replace("\n", "\r\n"))
    repo.git("mv", "skills/greet", "skills/welcome")
    repo.replace("skills/welcome/SKILL.md", "name: greet", "name: welcome")
    repo.commit()
    repo.write("skills/welcome/SKILL.md", "---\nname: welcome\ndescription: Wholly new.\n---\nOther words.\n")
    repo.commit()
    repo.apex("record", "--all", "--reason", "Renamed")
    assert {subject_of(app, it, repo) for it in (".claude/skills/greet", "greet")} == {"skills/welcome"}


def test_so_does_an_edited_copy_in_a_folder_of_another_name(repo, app):
    app.write(".agents/skills/hello/SKILL.md", repo.read(GREET) + "A local note.\n")
    assert subject_of(app, "hello", repo) == "skills/greet"


def test_the_plugin_tells_skills_of_one_name_apart(repo, app, home):
    repo.write("plugins/hg/skills/commit-message/SKILL.md", skill_text("commit-message"))
    repo.commit()
    repo.apex("record", "--all", "--reason", "New")
    copy = ".claude/plugins/cache/tools/git/0.9/skills/commit-message"
    home.write(f"{copy}/SKILL.md", skill_text("commit-message", "An older description."))
    assert subject_of(app, home.root / copy, repo) == COMMIT_MESSAGE


def test_a_stranger_of_the_same_name_is_not_taken_for_a_copy(repo, app):
    text = "---\nname: greet\ndescription: Print our banner.\n---\nRun figlet with host uptime, load, kernel and disk use.\n"
    app.write(".claude/skills/greet/SKILL.md", text)
    assert "little of its text" in app.refused("improve-skill", ".claude/skills/greet", "--failure", "x")
    assert repo.glob(f"{PROPOSALS}/*.yaml") == []


def test_a_governed_project_keeps_its_own_skills_and_links_the_rest(repo, tmp_path):
    other = Repo.create(tmp_path / "other", {".claude/skills/greet": "Print the banner when asked."})
    other.apex("init", "--no-workflow")
    assert subject_of(other, "greet", other) == ".claude/skills/greet"
    assert repo.glob(f"{PROPOSALS}/*.yaml") == []
    assert subject_of(other, "farewell", repo) == "skills/farewell"
    assert str(repo.root) in other.apex("context", "farewell").err
    assert "No skill is called" in other.refused("improve-skill", "nothing", "--failure", "x")


def test_a_checkout_that_has_gone_is_reported(repo, app):
    repo.root.rename(repo.root.with_name("moved"))
    assert "is gone" in app.refused("status")


def test_the_link_goes_with_the_last_agent(repo, app, home):
    app.apex("install", "codex", "--user")
    assert app.apex("install", "pi", "--user", "--undo", "--json").json["link"] == str(repo.root)
    assert apex_in(home.root, "install", "codex", "--user", "--undo", "--json").json["link"] is None
    assert home.snapshot() == {} and "apex init" in app.refused("status")


def test_reading_the_link_loads_nothing_more(repo, app):
    script = (
        "import os, sys; before = set(sys.modules); from apex_refinery.common import checkout_link as link;"
        "print(link.governed_root('.'), *(it for it in set(sys.modules) - before if 'apex' not in it))"
    )
    said = subprocess.run(
        [sys.executable, "-c", script], cwd=app.root, capture_output=True, text=True, check=True
    )
    assert said.stdout == f"{repo.root}\n"
