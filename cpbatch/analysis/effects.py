"""For generation with no right answer: does an item's output differ from the control's, beyond noise?"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cpbatch.analysis.results import Floats
from cpbatch.analysis.statistics import ALPHA, benjamini_hochberg, row_means
from cpbatch.analysis.summary import Control, Effect

_DRAWS = 9_999
_MOVED = 2.5  # standard deviations of the shuffled difference
_MOST_ANSWERS = 500  # per item in the test, which bounds its memory


def effects(
    variant: str, ids: Sequence[str], names: Sequence[str], values: Floats, control: str, rates: Floats
) -> tuple[Control | None, list[Effect]]:
    """`values` is item by repeat by measure, with NaN where there is no number."""
    answers = [rows[~np.isnan(rows).all(axis=1)] for rows in values]
    means, base = row_means(values.transpose(0, 2, 1)), ids.index(control)
    if not len(answers[base]):
        return None, []
    spread = _deviations(means)
    found: dict[int, Effect] = {}
    for index, item in enumerate(ids):
        if index == base or not len(answers[index]):
            continue
        change = np.nan_to_num(means[index] - means[base])
        p, shuffled = _permutation_test(answers[index][:_MOST_ANSWERS], answers[base][:_MOST_ANSWERS])
        scores = np.abs(change) / _deviations(shuffled[:999])
        moved = [at for at in np.argsort(-scores) if scores[at] >= min(_MOVED, scores.max()) and scores[at]]
        found[index] = Effect(
            variant=variant,
            item=item,
            distance=float(np.linalg.norm(change / spread)),
            noise=float(np.quantile(np.linalg.norm(shuffled[:999] / spread, axis=1), 1 - ALPHA)),
            p=p,
            moved={names[at]: float(change[at]) for at in moved},
            means=_named(names, means[index]),
            compliance=None if np.isnan(rates[index]) else float(rates[index]),
        )
    for effect, adjusted in zip(found.values(), benjamini_hochberg([e.p for e in found.values()]), strict=True):
        effect.p_adjusted, effect.distinct = adjusted, adjusted <= ALPHA
        effect.moved = effect.moved if effect.distinct else {}
    _mark_twins({index: effect for index, effect in found.items() if effect.distinct}, answers, means / spread)
    profile = Control(variant=variant, item=control, answers=len(answers[base]), means=_named(names, means[base]))
    return profile, sorted(found.values(), key=lambda effect: -effect.distance)


def _named(names: Sequence[str], values: Floats) -> dict[str, float]:
    return {name: float(value) for name, value in zip(names, values, strict=True) if not np.isnan(value)}


def _deviations(rows: Floats) -> Floats:
    """Each column's standard deviation; infinite for a constant one, so that dividing by it drops it."""
    centre = row_means(rows.T)
    deviations = np.sqrt(row_means(((rows - centre) ** 2).T))
    return np.where(deviations > 1e-12 * np.abs(centre), deviations, np.inf)


@lru_cache(maxsize=8)
def _shuffles(first: int, second: int) -> Floats:
    """Rows of weights that give a difference of two groups' means: the true grouping, then seeded random ones."""
    true = np.repeat([1 / first, -1 / second], [first, second])
    return np.vstack([true, np.random.default_rng(0).permuted(np.tile(true, (_DRAWS, 1)), axis=1)])


def _permutation_test(first: Floats, second: Floats) -> tuple[float, Floats]:
    """The p value, and each shuffle's difference in means.

    Numbers are scaled by their spread in these two groups pooled. The spread across items, which the displayed
    distance uses, shrinks exactly the numbers that some items move.
    """
    pooled = np.vstack([first, second])
    differences = _shuffles(len(first), len(second)) @ np.nan_to_num(pooled - row_means(pooled.T))
    distances = differences**2 @ _deviations(pooled) ** -2.0
    return float((distances >= distances[0] * (1 - 1e-9) - 1e-12).mean()), differences[1:]


def _mark_twins(distinct: dict[int, Effect], answers: Sequence[Floats], scaled_means: Floats) -> None:
    """An item does nearly the same as its nearest neighbour if that is close, and the test cannot tell them apart."""
    if len(distinct) < 2:
        return
    from scipy.spatial import KDTree

    indices = list(distinct)
    points = np.nan_to_num(scaled_means[indices])
    for index, gaps, neighbours in zip(indices, *KDTree(points).query(points, k=2), strict=True):
        other = next(indices[at] for at in neighbours if indices[at] != index)
        is_close = gaps[1] < distinct[index].distance / 2
        if is_close and _permutation_test(answers[index][:_MOST_ANSWERS], answers[other][:_MOST_ANSWERS])[0] > ALPHA:
            distinct[index].same_as = distinct[other].item
