"""`check --base`: a branch is judged by its base's rules, and by trees."""

import hashlib

import pytest

from support import CHANGES, GREET, LEDGER, PACKETS


@pytest.fixture
def filed(repo):
    proposal = repo.propose()
    repo.git("switch", "-qc", "branch")
    return proposal


def errors(repo):
    repo.apex("sync")
    return {it["rule"] for it in repo.findings("--base", "main") if it["severity"] == "error"}


def test_adding_and_reverting_whole_changes_passes_while_main_moves_on(repo, filed):
    repo.propose("On the branch")
    repo.git("revert", "--no-edit", filed["commit"])
    repo.apex("sync", "--commit")
    repo.git("switch", "-q", "main")
    repo.propose("On main")
    repo.git("switch", "-q", "branch")
    assert errors(repo) == set()


def test_a_record_altered_together_with_its_packet_is_seen_only_against_the_base(repo, filed):
    def hash():
        return hashlib.sha256((repo.root / filed["path"]).read_bytes()).hexdigest()

    old = hash()
    repo.replace(filed["path"], "Forgot", "Forged")
    repo.replace(repo.glob(f"{PACKETS}/*propose*")[0], old, hash())
    repo.apex("sync")
    repo.commit('Revert "nothing to see"')
    assert repo.findings() == []
    assert [errors(repo), errors(repo)] == [{"history-altered"}] * 2


@pytest.mark.parametrize("staged", [False, True])
def test_an_alteration_is_judged_by_what_is_on_disk(repo, filed, staged):
    repo.replace(filed["path"], "Forgot", "Forged")
    if staged:
        repo.git("add", filed["path"])
    assert "history-altered" in errors(repo)
    repo.replace(filed["path"], "Forged", "Forgot")
    assert not errors(repo)


@pytest.mark.parametrize("removed", [[0], [1], [2], [3], [0, 1], [2, 3], [0, 1, 2]])
def test_part_of_a_change_cannot_go(repo, filed, removed):
    paths = repo.git("show", "--format=", "--name-only", filed["commit"]).split("\n")
    repo.git("rm", "-q", *(paths[index] for index in removed))
    assert "history-partial-removal" in errors(repo)


def test_damage_that_reached_the_base_may_be_repaired(repo, filed):
    sound = repo.read(filed["path"])
    repo.append(filed["path"], "# A slip\n")
    repo.commit()
    repo.git("branch", "-f", "main")
    repo.write(filed["path"], sound)
    assert errors(repo) == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("policy: record", "policy: observe"),
        ("exclude: []", "exclude: [skills]"),
        ("commit:", "rules: {drift-edited: off}\ncommit:"),
    ],
)
def test_a_branch_cannot_loosen_the_settings_that_judge_it(repo, filed, old, new):
    repo.replace("apex.yaml", old, new)
    repo.append(GREET, "Five.\n")
    assert repo.apex("check").code == 0
    assert errors(repo) == {"drift-edited"}


def test_a_branch_cannot_loosen_a_schema(repo, filed):
    repo.write("26_schemas/records/proposal.schema.json", "{}")
    repo.append("14_templates/records/proposal.yaml.j2", "approved: true\n")
    repo.propose("Another")
    assert repo.findings() == []
    assert errors(repo) == {"schema-record"}


def test_a_branch_cannot_point_the_catalog_away_from_the_records(repo, filed):
    repo.replace("18_registry/catalog.yaml", f"folder: {CHANGES}", "folder: 18_registry/elsewhere")
    repo.git("mv", CHANGES, "18_registry/elsewhere")
    assert "history-partial-removal" in errors(repo)


def test_a_lint_error_that_the_branch_records_is_still_told(repo, filed):
    repo.replace("skills/farewell/SKILL.md", "description: Say", "description: Use when: say")
    repo.apex("record", "farewell", "--reason", "Reworded")
    assert repo.findings() == []
    (found,) = repo.findings("--base", "main")
    assert (found["severity"], found["path"]) == ("warning", "skills/farewell/SKILL.md")


def test_an_unusable_base(repo, filed, tmp_path):
    assert "not a commit" in repo.refused("check", "--base", "nowhere")
    assert "not a commit" in repo.refused("check", "--base=--output=x")
    assert "--base" in repo.refused("check", "history")
    repo.propose("More")
    shallow = repo.clone(tmp_path / "shallow", "--depth=1", "--no-single-branch")
    assert "fetch-depth: 0" in shallow.refused("check", "--base", "origin/main")


def test_the_row_of_a_reverted_change_cannot_go(repo, filed):
    repo.git("revert", "--no-edit", filed["commit"])
    repo.append(LEDGER, "- {summary: By hand}\n")
    repo.apex("sync", "--commit")
    repo.git("branch", "-f", "main")
    repo.write(
        LEDGER,
        "".join(repo.read(LEDGER).splitlines(keepends=True)[:2]) + repo.read(LEDGER).split("\n")[3] + "\n",
    )
    assert repo.findings() == []
    assert repo.rules("--base", "main") == {"history-ledger-row", "history-dropped"}
    repo.apex("sync")
    assert repo.rules("--base", "main") == {"history-dropped"}


def test_starting_the_records_afresh_is_told(repo):
    repo.git("switch", "-qc", "branch")
    repo.git("rm", "-rq", CHANGES, PACKETS)
    repo.append(GREET, "Five.\n")
    repo.commit()
    repo.apex("init")
    assert repo.rules("--base", "main") == {"history-dropped"}
