"""Intervals and tests for samples of a fixed size. `docs/statistics.md` gives the methods and their assumptions."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from cpbatch.analysis.results import Floats
from cpbatch.analysis.summary import Interval

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_DRAWS = 99_999
_MANY = 1000


def _t(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - ALPHA / 2))


def row_means(values: Floats) -> Floats:
    """The mean of each row's known values, or NaN."""
    known = (~np.isnan(values)).sum(axis=-1)
    means: Floats = np.nansum(values, axis=-1) / np.where(known, known, np.nan)
    return means


def rate_interval(passes: Floats, graded: Floats) -> Interval:
    """Wilson's, from each item's counts. Repeats of one item count for less, the more they agree."""
    passes, graded = passes[graded > 0], graded[graded > 0]
    items, calls = len(graded), float(graded.sum())
    rate, size, quantile = float(passes.sum()) / calls, calls, _Z
    if calls > items:
        size = calls**2 / float((graded**2).sum())  # if repeats always agreed
        if items > 1:
            quantile = _t(items - 1)
            variance = items / (items - 1) * float(((passes - rate * graded) ** 2).sum()) / calls**2
            if 0 < rate < 1:
                size = min(max(rate * (1 - rate) / variance, size), calls) if variance else calls
    shrink = quantile**2 / size
    half = quantile * math.sqrt(rate * (1 - rate) / size + shrink / size / 4)
    low, high = ((rate + shrink / 2 + side * half) / (1 + shrink) for side in (-1, 1))
    return low if rate > 0 else 0.0, high if rate < 1 else 1.0


def mean_interval(values: Floats) -> Interval | None:
    if len(values) < 2:
        return None
    half = _t(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - half, float(values.mean()) + half


def difference_interval(differences: Floats) -> Interval:
    """Of paired rates. One made-up item each way (Bonett and Price) keeps a small or unanimous sample honest."""
    padded = np.append(differences, (-1, 1))
    half, mean = _Z * float(padded.std()) / math.sqrt(len(padded)), float(differences.mean())
    return max(min(float(padded.mean()) - half, mean), -1.0), min(max(float(padded.mean()) + half, mean), 1.0)


def sign_flip_test(differences: Floats) -> tuple[float, str]:
    """Two-sided: with no true difference, each item's difference was as likely to have the other sign."""
    from scipy.special import bdtr

    moved = differences[differences != 0]
    sizes, counts = np.unique(np.abs(moved).round(9), return_counts=True)
    if len(sizes) <= 1:
        fewer = min((moved > 0).sum(), (moved < 0).sum())
        return min(2 * float(bdtr(fewer, len(moved), 0.5)), 1.0) if len(moved) else 1.0, "exact McNemar"
    if len(moved) > _MANY:
        return math.erfc(abs(float(moved.sum())) / math.sqrt(2 * float((moved**2).sum()))), "sign-flip"
    rng, sums = np.random.default_rng(0), np.zeros(_DRAWS)
    for size, count in zip(sizes, counts, strict=True):
        sums += size * (2 * rng.binomial(count, 0.5, _DRAWS) - count)
    return (1 + int((np.abs(sums) >= abs(moved.sum()) - 1e-6).sum())) / (1 + _DRAWS), "sign-flip"


def two_rates(passes: Floats, graded: Floats) -> tuple[float, Interval]:
    """For two independent samples: Fisher's exact p, and Newcombe's interval for the second rate less the first."""
    from scipy.stats import fisher_exact

    rates = passes / graded
    wilson = [
        rate_interval((np.arange(n) < k).astype(float), np.ones(int(n))) for k, n in zip(passes, graded, strict=True)
    ]
    (low_a, high_a), (low_b, high_b) = np.array(wilson) - rates[:, None]
    difference = float(rates[1] - rates[0])
    p = float(fisher_exact(np.array([passes, graded - passes], int)).pvalue)
    return p, (difference - math.hypot(high_a, low_b), difference + math.hypot(low_a, high_b))


def more_items_needed(differences: Floats, comparisons: int) -> int | None:
    """For four chances in five of a decision, if the true difference is the one seen."""
    if abs(mean := float(differences.mean())) < 1e-12:
        return None
    z = NormalDist().inv_cdf(1 - ALPHA / 2 / comparisons) + NormalDist().inv_cdf(0.8)
    more = max(z**2 * float((differences**2).mean()) / mean**2 - len(differences), len(differences) / 4, 1)
    return math.ceil(float(f"{more:.2g}"))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding stays at the level."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in stepped[np.argsort(order)]]


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the expected share of false findings stays at the level."""
    order = np.argsort(p_values)[::-1]
    stepped = np.minimum.accumulate(np.take(p_values, order) * len(order) / np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in stepped[np.argsort(order)]]
