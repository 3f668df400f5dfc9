import difflib
import random

import pytest

from apex_refinery.common.diff import LineMatcher
from apex_refinery.repository.subjects.edits import unified_diff


def versions(seed, lines):
    """Blank and repeated lines among unique ones, then insertions, deletions and moves."""
    chance = random.Random(seed)
    old = [chance.choice(("\n", "same\n", f"{n}\n", f"{n}\n")) for n in range(lines)]
    new = list(old)
    for n in range(chance.randrange(1, 9)):
        at, source = chance.randint(0, len(new)), chance.randint(0, lines)
        new[at : at + chance.randrange(3)] = chance.choice(([], [f"new {n}\n"], old[source : source + 3]))
    return old, new


@pytest.mark.parametrize("seed", range(20))
def test_the_steps_turn_a_long_file_into_the_other_and_keep_nearly_all_of_it(seed):
    old, new = versions(seed, 3_000)
    steps = LineMatcher(old, new).get_opcodes()
    built = [line for tag, i, end, j, to in steps for line in (old[i:end] if tag == "equal" else new[j:to])]
    assert built == new
    assert [line for _, i, end, _, _ in steps for line in old[i:end]] == old
    assert sum(end - i for tag, i, end, _, _ in steps if tag != "equal") <= 40


def test_a_long_file_with_no_line_of_its_own_keeps_its_ends():
    old = ["a", "b"] * 3_000
    steps = LineMatcher(old, [*old[:100], "c", *old[100:]]).get_opcodes()
    assert [step for step in steps if step[0] != "equal"] == [("insert", 100, 100, 100, 101)]


@pytest.mark.parametrize("lines", [0, 1, 40])
def test_a_short_diff_is_difflibs(lines):
    for old, new in (versions(seed, lines) for seed in range(20)):
        ours = list(unified_diff("a", "".join(old).encode(), "".join(new).encode()))
        assert ours[2:] == [it.rstrip() + "\n" for it in difflib.unified_diff(old, new)][2:]
