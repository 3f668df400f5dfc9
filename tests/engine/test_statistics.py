import random

import pytest
from scipy import stats

from apex_refinery.engine.verdicts import statistics
from apex_refinery.engine.verdicts.statistics import Tally


@pytest.mark.parametrize("seed", range(8))
def test_sign_flip_is_the_exact_permutation_test(seed):
    chance = random.Random(seed)
    steps = [chance.randint(-3, 5) for _ in range(10)]
    expected = stats.permutation_test([steps], sum, permutation_type="samples", alternative="greater")
    assert statistics.sign_flip_p([step / 5 for step in steps]) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("up", "down", "tolerance"), [(170, 130, 1e-9), (9, 0, 1e-9), (540, 460, 0.01)])
def test_equal_steps_give_the_sign_test(up, down, tolerance):
    expected = stats.binomtest(up, up + down, alternative="greater").pvalue
    assert statistics.sign_flip_p([1] * up + [-1] * down + [0]) == pytest.approx(expected, rel=tolerance)


def test_one_stratum_is_fishers_test():
    for before in range(6):
        for after in range(8):
            expected = stats.fisher_exact([[after, 7 - after], [before, 5 - before]], alternative="greater")
            assert statistics.exact_gain_p([(Tally(before, 5), Tally(after, 7))]) == pytest.approx(
                expected.pvalue
            )


def test_a_very_large_table_is_approximated_closely():
    expected = stats.fisher_exact([[1580, 1420], [1500, 1500]], alternative="greater").pvalue
    found = statistics.exact_gain_p([(Tally(1500, 3000), Tally(1580, 3000))])
    assert found == pytest.approx(expected, rel=0.001)


def test_strata_add_their_hypergeometric_counts():
    first, second = stats.hypergeom(10, 5, 5), stats.hypergeom(10, 7, 5)
    expected = sum(first.pmf(count) * second.sf(9 - count - 1) for count in range(6))
    strata = [(Tally(1, 5), Tally(4, 5)), (Tally(2, 5), Tally(5, 5))]
    assert statistics.exact_gain_p(strata) == pytest.approx(expected)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 29, 500])
def test_t_quantiles(freedom):
    for tail in (0.2, 0.025, 0.00625):
        assert statistics.t_quantile(tail, freedom) == pytest.approx(stats.t.isf(tail, freedom))


def test_intervals():
    values = [0.2, 0.4, 0.0, 0.6, 0.2]
    assert statistics.mean_interval(values).as_tuple() == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert statistics.bounded_interval([1.0] * 12, 0, 1).as_tuple() == pytest.approx(
        stats.binomtest(12, 12).proportion_ci()
    )
