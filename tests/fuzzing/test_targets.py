"""The fuzzer itself runs outside CI. This keeps its targets, seeds and mutations working."""

import random
import sys
from contextlib import suppress

import pytest

from apex_refinery.common.errors import ApexError, Unreadable
from support import PROJECT

sys.path.append(str(PROJECT / "fuzz"))

from bench import Bench
from mutation import mutated
from targets import TARGETS

pytestmark = pytest.mark.xdist_group("fuzzing")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_accepts_its_seeds_and_survives_a_mutation(bench, name):
    """A seed that is refused would leave the reader behind it unfuzzed."""
    target, chance = TARGETS[name], random.Random(1)
    samples = target.samples(bench)
    assert samples
    for sample in samples[:3]:
        target.read(bench, sample)
    with suppress(ApexError, Unreadable):
        target.read(bench, mutated(samples[0], chance))
