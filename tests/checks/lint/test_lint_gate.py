import pytest

from apex_refinery.checks.lint.run import skill_errors
from apex_refinery.common.errors import ApexError


def fingerprints(tree, folder="demo", config=None):
    entry = f"{folder}/SKILL.md"
    return {fingerprint for fingerprint, _ in skill_errors(tree.root, [entry], config).get(entry, [])}


def test_only_entries_with_errors_are_returned_with_paths_from_the_root(tree, monkeypatch):
    tree.skill("skills/bad", description="a: b")
    tree.skill("skills/odd", name="other")
    tree.write("13_skills/active/SKILL_A_001.yaml", "id: a\n")
    tree.write("agents/a.md", "---\ndescription: a: b\n---\nText\n")
    broken = ["skills/bad/SKILL.md", "13_skills/active/SKILL_A_001.yaml", "agents/a.md"]
    monkeypatch.chdir("skills")
    errors = skill_errors(tree.root, [*broken, "skills/odd/SKILL.md"], None)
    assert {entry: [found.path for _, found in pairs] for entry, pairs in errors.items()} == {
        entry: [entry] for entry in broken
    }


def test_a_fingerprint_survives_edits_around_it_and_a_move(tree):
    tree.skill(description="x" * 1100, body="[a](private-plan.md)\n")
    before = fingerprints(tree)
    tree.skill(
        "elsewhere/moved", description="x" * 1050, more="license: MIT\n", body="New\n\n[b](private-plan.md)\n"
    )
    assert len(before) == 2 and fingerprints(tree, "elsewhere/moved") == before
    assert all("private" not in fingerprint and len(fingerprint) < 40 for fingerprint in before)


def test_another_error_or_one_more_of_the_same_is_new(tree):
    tree.skill(body="[a](part1.md)\n")
    before = fingerprints(tree)
    tree.skill(body="[a](part2.md)\n")
    assert not fingerprints(tree) & before
    tree.skill(body="[a](part1.md)\n[a](part1.md)\n")
    assert fingerprints(tree) > before


def test_settings_apply_but_nothing_outside_the_skill_does(tree):
    tree.skill(name="other", body="[a](../gone.md)\n")
    tree.write("apex.yaml", "lint: {profile: spec}\n")
    assert not fingerprints(tree, config={"rules": {"broken-outside-link": "error"}})
    assert len(fingerprints(tree, config={"profile": "spec"})) == 1
    assert not fingerprints(tree, config={"profile": "spec", "exclude": ["demo"]})
    with pytest.raises(ApexError, match=r"lint\.rule: this key is unknown"):
        fingerprints(tree, config={"rule": {}})
