"""The methods' promises, in seeded simulations. `pytest -s` prints the figures that the docs quote."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from cpbatch.analysis import statistics
from cpbatch.analysis.compare import compare
from cpbatch.analysis.effects import effects
from cpbatch.analysis.sequential import Evidence, Race, anytime_interval
from cpbatch.analysis.sides import Side


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def item_rates(rng, mean, correlation, shape):
    """Rates whose spread gives two repeats of one item this correlation."""
    if not correlation:
        return np.full(shape, mean)
    weight = 1 / correlation - 1
    return rng.beta(mean * weight, (1 - mean) * weight, shape)


@pytest.mark.parametrize("items", [15, 50, 200])
@pytest.mark.parametrize(("repeats", "correlation"), [(1, 0), (3, 0), (10, 0), (3, 0.3), (10, 0.3), (10, 0.8)])
def test_rate_intervals_cover(rng, items, repeats, correlation):
    covered = []
    for rate in np.linspace(0.05, 0.95, 19):
        for passes in rng.binomial(repeats, item_rates(rng, rate, correlation, (150, items))):
            low, high = statistics.rate_interval(passes.astype(float), np.full(items, float(repeats)))
            covered.append(low <= rate <= high)
    print(f"coverage {np.mean(covered):.3f} at {items} items x {repeats}, correlation {correlation}")
    assert 0.93 <= np.mean(covered) <= 0.99


def test_single_results_get_wilsons_interval_and_mcnemars_p():
    for passes in (0, 7, 18):
        interval = statistics.rate_interval((np.arange(18) < passes).astype(float), np.ones(18))
        assert interval == pytest.approx(tuple(stats.binomtest(passes, 18).proportion_ci(method="wilson")))
    differences = np.repeat([1.0, -1.0, 0.0], [209, 152, 958])
    assert statistics.sign_flip_test(differences)[0] == pytest.approx(stats.binomtest(152, 361).pvalue)


def test_corrections(rng):
    p = list(rng.uniform(0, 0.2, 20))
    assert statistics.benjamini_hochberg(p) == pytest.approx(stats.false_discovery_control(p))
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_the_sequential_test_is_the_beta_mixture_for_single_results():
    (evidence := Evidence()).add(np.repeat([-1.0, 0, 1], [3, 9, 20]))
    assert 1 / evidence.p == pytest.approx(
        2**23 * math.factorial(20) * math.factorial(3) / math.factorial(24), rel=1e-3
    )


def equal_variants(rng, variants, items, repeats):
    """Items differ, and with repeats each variant has its own good and bad items; on average all are the same."""
    difficulty = np.clip(rng.beta(2, 2, (items, 1)), 0.01, 0.99)
    return rng.random((items, variants, repeats)) < item_rates(rng, difficulty, 0.5, (items, variants))[..., None]


def sides(results, sequential=False):
    items, variants, repeats = results.shape
    ids, graded, order = list(map(str, range(items))), np.full(items, float(repeats)), np.arange(items)
    for index in range(variants):
        summary = SimpleNamespace(name=str(index))
        passes = results[:, index].sum(axis=1, dtype=float)
        yield Side(summary, ids, list, passes, graded, graded > 0, {}, order=order if sequential else None)


def at_most_one_in_twenty(label, findings):
    print(f"false winners {np.mean(findings):.3f}: {label}")
    assert np.mean(findings) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / len(findings))


@pytest.mark.parametrize(("variants", "items", "repeats"), [(2, 15, 1), (2, 300, 1), (2, 30, 5), (4, 200, 1)])
def test_no_false_winner_at_a_fixed_size(rng, variants, items, repeats):
    def finds_one():
        pairs = list(itertools.combinations(sides(equal_variants(rng, variants, items, repeats)), 2))
        return any(comparison.winner for comparison in compare(pairs))

    at_most_one_in_twenty(f"{variants} variants, {items} items x {repeats}", [finds_one() for _ in range(600)])


@pytest.mark.parametrize(("variants", "repeats"), [(2, 1), (2, 5), (4, 1)])
def test_no_false_winner_with_a_look_after_every_item(rng, variants, repeats):
    def finds_one():  # the sequential p is the least over all the moments at which a run could have stopped
        pairs = list(itertools.combinations(sides(equal_variants(rng, variants, 400, repeats), sequential=True), 2))
        return any(comparison.winner for comparison in compare(pairs))

    at_most_one_in_twenty(f"stopping early, {variants} variants x {repeats}", [finds_one() for _ in range(400)])


def test_the_anytime_interval_covers_after_a_stop_that_the_results_chose(rng):
    covered = []
    for values in (rng.random((300, 200)) < 0.5).astype(float):
        stop = 10 + np.argmax((np.cumsum(values - 0.5) / np.sqrt(np.arange(1, 201)))[9:])
        low, high = anytime_interval(values[:stop], 0, 1)
        covered.append(low <= 0.5 <= high)
    assert np.mean(covered) >= 0.95


def test_a_race_waits_for_a_slow_item():
    race = Race(range(30), items=30, variants=2, repeats=1)
    for item, variant in itertools.product(range(1, 30), (0, 1)):
        race.settle(item, variant, 1, bool(variant))
    assert race.winner() is None
    race.settle(0, 0, 1, None)
    race.settle(0, 1, 1, True)
    assert race.winner() == 1


def test_planted_effects_are_found(rng):
    ids, names, found, false = list(map(str, range(93))), list("abcdefghijklm"), [], []
    for _ in range(30):
        values = rng.normal(size=(93, 10, 13))
        for item in range(1, 11):
            values[item][:, rng.choice(13, 2, replace=False)] += 3
        values *= rng.uniform(0.01, 100, 13)
        distinct = {int(e.item) for e in effects("v", ids, names, values, "0", np.full(93, np.nan))[1] if e.distinct}
        found.append(len(distinct & set(range(1, 11))))
        false.append(len(distinct) - found[-1])
    print(f"effects: {np.mean(found):.1f} of 10 found, {np.mean(false):.2f} false")
    assert np.mean(found) >= 9
    assert np.mean(false) <= 1
