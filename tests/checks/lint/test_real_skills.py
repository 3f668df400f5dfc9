from collections import Counter

import pytest


@pytest.mark.parametrize("profile", ["all", "claude-code", "codex", "pi"])
def test_real_skills_have_no_errors(tree, profile):
    tree.unpack("real-skills.tar.gz")
    report = tree.report("--profile", profile)
    assert report["skills"] == 203
    assert [found for found in report["findings"] if found["severity"] == "error"] == []


def test_the_warnings_on_real_skills_are_those_that_were_read(tree):
    tree.unpack("real-skills.tar.gz")
    assert Counter(tree.rules()) == {
        "long-skill": 11,
        "missing-file": 10,
        "broken-outside-link": 8,
        "argument-placeholder": 5,
        "piped-download": 4,
        "name-mismatch": 1,
    }


def test_a_hand_kept_tree_only_lacks_the_files_left_out_of_the_sample(tree):
    tree.unpack("apex-tree.tar.gz")
    assert tree.report()["skills"] == 14
    assert set(tree.rules()) == {"broken-outside-link"}
