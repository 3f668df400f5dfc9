import os
import random
import sys
import time

import pytest

from apex_refinery.checks.lint import workers
from apex_refinery.common.similarity import THRESHOLD, alike_pairs, words

PDF = "Extract text, tables and images from PDF files, fill forms, merge and split documents"


def test_one_name_twice_in_a_folder_is_an_error_and_elsewhere_a_warning(tree):
    for folder in ("one/demo", "one/demo-copy", "two/demo"):
        tree.skill(folder, name="demo")
    named = [
        row for row in tree.found(show=("rule", "severity", "path", "line")) if row[0] != "name-mismatch"
    ]
    assert named == [
        ("duplicate-name", "error", "one/demo-copy/SKILL.md", 2),
        ("repeated-name", "warning", "two/demo/SKILL.md", 2),
    ]


def test_a_copy_for_each_agent_is_no_clash(tree):
    tree.skill(".claude/skills/demo")
    tree.skill(".agents/skills/demo")
    assert tree.rules() == []


def test_alike_descriptions_name_each_other(tree):
    tree.skill("a", description=PDF)
    tree.skill("b", description=f"Use this when you {PDF.lower()}.")
    tree.skill("c", description=PDF.replace("images", "pictures"))
    tree.skill("d", description="Extract text and tables from Word files, and track changes")
    assert tree.found(show=("path", "line", "message")) == [
        ("b/SKILL.md", 3, "The description has the same words as that of a/SKILL.md."),
        ("c/SKILL.md", 3, "The description shares 83% of its words with that of a/SKILL.md."),
    ]


def test_words():
    assert words("Use when the user's PDF-files need OCR.") == {"pdf", "files", "need", "ocr"}
    assert words("Größe — the PDF提取文本") == {"grösse", "pdf", "提取", "取文", "文本"}


def test_the_index_finds_what_comparing_every_pair_finds():
    draw = random.Random(1)
    vocabulary = [f"w{number}" for number in range(400)]
    originals = [draw.sample(vocabulary, draw.randint(3, 25)) for _ in range(100)]
    texts = [
        frozenset(draw.choice(originals)[draw.randint(0, 2) :] + draw.sample(vocabulary, 1))
        for _ in range(300)
    ]
    expected = [
        later
        for later, text in enumerate(texts)
        if any(len(text & other) / len(text | other) >= THRESHOLD for other in texts[:later])
    ]
    assert len(expected) > 30
    assert [later for later, _, _ in alike_pairs(texts)] == expected


def test_comparisons_grow_with_the_number_of_texts_and_not_its_square():
    class Counted(frozenset):
        comparisons = 0

        def __and__(self, other):
            Counted.comparisons += 1
            return frozenset.__and__(self, other)

    draw = random.Random(1)
    vocabulary = [f"w{number}" for number in range(60)]
    list(alike_pairs([Counted(draw.sample(vocabulary, 15)) for _ in range(2000)]))
    assert Counted.comparisons < 2000 * 70


def test_many_identical_descriptions_give_one_finding_each(tree):
    for number in range(120):
        tree.skill(f"s{number}", description=PDF)
    assert tree.rules() == ["similar-description"] * 119


forking = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@pytest.mark.parametrize("share_out", [pytest.param(workers.forked_map, marks=forking), workers.spawned_map])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_keep_the_order_and_pass_errors_on(share_out):
    assert share_out(int, [str(number) for number in range(50)], 3) == list(range(50))
    with pytest.raises(ValueError, match="last"):
        share_out(int, ["1", "2", "3", "last"], 2)


@forking
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_are_other_processes():
    def slow_pid(_):
        time.sleep(0.01)
        return os.getpid()

    assert len(set(workers.forked_map(slow_pid, range(60), 3))) > 1


def test_a_sample_may_share_the_name_of_a_skill(tree):
    for folder in ("skills/demo", "examples/demo", "skills/demo/evals/files/demo"):
        tree.skill(f"tests/repo/{folder}")
    assert tree.rules() == []
    tree.skill("tests/repo/vendor/demo")
    assert tree.found(show=("rule", "path")) == [("repeated-name", "tests/repo/vendor/demo/SKILL.md")]
