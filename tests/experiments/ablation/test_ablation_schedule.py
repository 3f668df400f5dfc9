"""The design alone, on simulated skills."""

import random
import runpy

import pytest

from support import PROJECT

BENCHMARK = runpy.run_path(str(PROJECT / "benchmarks/ablation_calibration.py"))
World, simulate, measure = (BENCHMARK[it] for it in ("World", "simulate", "measure"))


def labels(world, **options):
    outcome, _ = simulate(world, random.Random(0), **options)
    return {it.passages: (it.status, it.cases) for it in outcome.labelled}


@pytest.mark.parametrize("deterministic", [False, True])
def test_each_label_goes_to_its_passage_and_names_its_cases(deterministic):
    world = World(30, [1] * 5, needs={0: 3, 1: 3, 2: 17}, harmed_by={3: 9}, added_for={4: 29, 2: 17})
    assert labels(world, deterministic=deterministic) == {
        (3,): ("needed", ("0", "1")),
        (17,): ("needed", ("2",)),
        (9,): ("harmful", ("3",)),
        (29,): ("obsolete", ("4",)),
    }


@pytest.mark.parametrize("needed", [0, 4, 6, 13, 29])
def test_harm_is_found_though_its_case_needs_another_passage(needed):
    assert labels(World(30, [1], needs={0: needed}, harmed_by={0: 5})) == {(5,): ("harmful", ("0",))}


def test_a_passage_that_helps_one_case_and_harms_another_is_needed():
    assert labels(World(8, [1, 1], needs={0: 2}, harmed_by={1: 2})) == {(2,): ("needed", ("0",))}


class SaidTwice(World):
    def rate(self, case, missing):
        return float(not {1, 2} <= missing)


@pytest.mark.parametrize("passages", [4, 12])
def test_a_section_that_says_a_thing_twice_is_needed_whole(passages):
    assert labels(SaidTwice(passages, [1])) == {(0, 1, 2, 3): ("needed", ("0",))}


def test_of_two_additions_that_say_the_same_only_one_is_obsolete():
    class Apart(World):
        def rate(self, case, missing):
            return float(not {1, 5} <= missing)

    assert labels(Apart(8, [1, 1], added_for={0: 1, 1: 5})) == {(1,): ("obsolete", ("0",))}


@pytest.mark.parametrize("scenario", list(BENCHMARK["SCENARIOS"])[1:3])
def test_false_labels_are_rare(scenario):
    assert measure(scenario, 60)[0] <= 0.05


def test_sixteen_times_the_length_costs_under_twice_the_trials():
    short, long = (measure(f"100% against 0%, {it} passages", 5) for it in (10, 160))
    assert (short[1], long[1]) == (1, 1) and long[2] < 2 * short[2]
