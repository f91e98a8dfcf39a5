"""A test and an interval that stay valid however often they are looked at.

Bettors stake fixed shares of their wealth on each item's difference. With no true difference their mean wealth is a
martingale, so the chance that it ever reaches 20 is at most 1 in 20 (Ville's inequality).
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from cpbatch.analysis.results import Floats, Indices
from cpbatch.analysis.statistics import ALPHA, row_means
from cpbatch.analysis.summary import Interval
from cpbatch.records import digest

_STAKES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 258)[1:-1])
_LOG_WEIGHTS = np.log(np.sqrt(1 - _STAKES**2) / np.sqrt(1 - _STAKES**2).sum())  # uniform over the stakes
_CHUNK = 2048


def shuffled(ids: Sequence[str], seed: int) -> Indices:
    """By hash, so that the order is the same in every release, and a new item moves no other."""
    return np.argsort([digest(seed, item) for item in ids])


def _log_mean(log_wealth: Floats) -> Floats:
    weighted = log_wealth + _LOG_WEIGHTS
    top = weighted.max(axis=-1, keepdims=True)
    mean: Floats = top[..., 0] + np.log(np.exp(weighted - top).sum(axis=-1))
    return mean


class Evidence:
    """Against "no difference", from differences between -1 and 1, in their stored order."""

    def __init__(self) -> None:
        self.sign = 0
        """Of the difference, when the evidence was strongest."""
        self._log_wealth = np.zeros(len(_STAKES))
        self._peak = self._sum = 0.0

    @property
    def p(self) -> float:
        return math.exp(-self._peak)

    def add(self, differences: Floats) -> None:
        moved = differences[differences != 0]
        for start in range(0, len(moved), _CHUNK):
            chunk = moved[start : start + _CHUNK]
            paths = self._log_wealth + np.log1p(np.outer(chunk, _STAKES)).cumsum(axis=0)
            means, sums = _log_mean(paths), self._sum + chunk.cumsum()
            if means.max() > self._peak:
                self._peak, self.sign = float(means.max()), int(np.sign(sums[means.argmax()]))
            self._log_wealth, self._sum = paths[-1], float(sums[-1])


def anytime_interval(values: Floats, low: float, high: float) -> Interval:
    """The means that the same bets do not rule out, for values between `low` and `high`."""
    distinct, counts = np.unique(values.round(9), return_counts=True)

    def ruled_out(mean: float) -> bool:
        gains = np.outer(_STAKES, (distinct - mean) / max(mean - low, high - mean))
        return bool(_log_mean(np.log1p(gains) @ counts) >= -math.log(ALPHA))

    def edge(outside: float) -> float:
        inside = float(values.mean())
        for _ in range(16):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if ruled_out(middle) else (middle, outside)
        return outside

    return edge(low), edge(high)


class Race:
    """Takes grades as they arrive, and weighs them strictly in the stored order: quick answers get no head start."""

    def __init__(self, order: Sequence[int], items: int, variants: int, repeats: int) -> None:
        self.weighed = 0
        self._order, self._variants = order, variants
        self._scores = np.full((items, variants, repeats), np.nan)
        self._settled = np.zeros((items, variants, repeats), bool)
        self._evidence = {pair: Evidence() for pair in itertools.combinations(range(variants), 2)}

    def settle(self, item: int, variant: int, repeat: int, passed: bool | None) -> None:
        self._scores[item, variant, repeat - 1] = np.nan if passed is None else passed
        self._settled[item, variant, repeat - 1] = True

    def winner(self) -> int | None:
        """The variant that beats each of the others."""
        start = self.weighed
        while self.weighed < len(self._order) and self._settled[self._order[self.weighed]].all():
            self.weighed += 1
        means = row_means(self._scores[list(self._order[start : self.weighed])])
        wins = [0] * self._variants
        for (a, b), evidence in self._evidence.items():
            evidence.add(np.nan_to_num(means[:, b] - means[:, a]))
            if evidence.p <= ALPHA / len(self._evidence):
                wins[b if evidence.sign > 0 else a] += 1
        return wins.index(self._variants - 1) if self._variants - 1 in wins else None
