"""Two sides, item by item."""

from collections.abc import Iterator, Sequence

import numpy as np

from cpbatch.analysis import statistics
from cpbatch.analysis.results import Floats, Indices
from cpbatch.analysis.sequential import Evidence, anytime_interval
from cpbatch.analysis.sides import Side
from cpbatch.analysis.summary import Comparison, Delta
from cpbatch.units import count, p_value

MOSTLY = 0.9
_FISHER = "Fisher's exact"
_NOTABLY = 1.5
_NOTICEABLE_MS = 100


class Pairing:
    """`in_a` and `in_b` are the positions of the items whose rates can be compared."""

    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        if a.ids is b.ids:
            self.shared_a = self.shared_b = np.arange(len(a.ids))
            same = np.ones(len(a.ids), bool)
        else:
            positions = {item: index for index, item in enumerate(b.ids)}
            found = np.array([positions.get(item, -1) for item in a.ids])
            self.shared_a, self.shared_b = np.flatnonzero(found >= 0), found[found >= 0]
            same = np.array(a.fingerprints())[self.shared_a] == np.array(b.fingerprints())[self.shared_b]
        self.same_items = len(a.ids) == len(b.ids) == same.sum()
        checked = a.checked[self.shared_a] | b.checked[self.shared_b]
        usable = same & (a.graded[self.shared_a] > 0) & (b.graded[self.shared_b] > 0)
        self.in_a, self.in_b = self.shared_a[usable], self.shared_b[usable]
        self.sequential = a.order is not None or b.order is not None
        self._keep_stored_order()
        on_one_side = sum(
            int(s.checked.sum() - s.checked[i].sum()) for s, i in ((a, self.shared_a), (b, self.shared_b))
        )
        self.left_out = {
            "changed": int((checked & ~same).sum()),
            "ungraded": int((checked & same & ~usable).sum()),
            "unmatched": on_one_side,
        } | ({"out_of_turn": int(usable.sum()) - len(self.in_a)} if self.sequential else {})
        self.differences: Floats = b.passes[self.in_b] / b.graded[self.in_b] - a.passes[self.in_a] / a.graded[self.in_a]

    def _keep_stored_order(self) -> None:
        for side in (self.b, self.a):
            if side.order is not None:
                rank = np.full(len(side.ids), -1)
                rank[side.order] = np.arange(len(side.order))
                ranks = rank[self.in_a if side is self.a else self.in_b]
                kept = np.argsort(ranks)[(ranks < 0).sum() :]
                self.in_a, self.in_b = self.in_a[kept], self.in_b[kept]

    def interval(self, differences: Floats) -> tuple[float, float]:
        return anytime_interval(differences, -1, 1) if self.sequential else statistics.difference_interval(differences)


def compare(pairs: Sequence[tuple[Side, Side]]) -> list[Comparison]:
    """One family of comparisons, corrected together."""
    pairings = [Pairing(a, b) for a, b in pairs]
    comparisons = [_measure(pairing) for pairing in pairings]
    tested = [(c, pairing) for c, pairing in zip(comparisons, pairings, strict=True) if c.p_uncorrected is not None]
    corrected = statistics.holm([comparison.p_uncorrected or 0.0 for comparison, _ in tested])
    for (comparison, pairing), p in zip(tested, corrected, strict=True):
        comparison.p = p
        if p <= statistics.ALPHA and comparison.difference:
            comparison.winner = comparison.b if comparison.difference > 0 else comparison.a
        elif comparison.method != _FISHER:
            comparison.more_items = statistics.more_items_needed(pairing.differences, len(tested))
    for comparison in comparisons:
        comparison.text = _sentence(comparison)
    return comparisons


def _measure(pairing: Pairing) -> Comparison:
    a, b, differences = pairing.a, pairing.b, pairing.differences
    flipped = {
        side: [a.ids[i] for i in np.sort(pairing.in_a[sign * differences > 0])] for side, sign in (("a", -1), ("b", 1))
    }
    comparison = Comparison(
        a=a.name,
        b=b.name,
        pairs=len(differences),
        left_out=pairing.left_out,
        only_a=len(flipped["a"]),
        only_b=len(flipped["b"]),
        flipped=flipped,
        deltas=list(_deltas(pairing)),
        slower=_risen(pairing, "latency_ms", _NOTICEABLE_MS),
        dearer=_risen(pairing, "cost_usd", 0),
    )
    if not len(differences):
        return comparison
    comparison.difference, comparison.interval = round(float(differences.mean()), 12), pairing.interval(differences)
    if len(a.ids) == len(b.ids) == 1 and a.graded[0] + b.graded[0] > 2:  # the only item's repeats are the sample
        passes, graded = np.concatenate([a.passes, b.passes]), np.concatenate([a.graded, b.graded])
        (comparison.p_uncorrected, comparison.interval), comparison.method = (
            statistics.two_rates(passes, graded),
            _FISHER,
        )
    elif pairing.sequential:
        (evidence := Evidence()).add(differences)
        reversed_since = evidence.sign * comparison.difference <= 0
        comparison.p_uncorrected, comparison.method = 1.0 if reversed_since else evidence.p, "sequential"
    else:
        comparison.p_uncorrected, comparison.method = statistics.sign_flip_test(differences)
    return comparison


def _paired(pairing: Pairing, metric: str) -> tuple[Indices, Floats, Floats]:
    a, b = pairing.a.metrics[metric][pairing.shared_a], pairing.b.metrics[metric][pairing.shared_b]
    known = ~np.isnan(a + b)
    return pairing.shared_a[known], a[known], b[known]


def _deltas(pairing: Pairing) -> Iterator[Delta]:
    for metric in pairing.a.metrics:
        if metric in pairing.b.metrics:
            _, a, b = _paired(pairing, metric)
            if len(a):
                before, after, change = (float(values.mean()) for values in (a, b, b - a))
                yield Delta(metric, len(a), before, after, change, statistics.mean_interval(b - a))


def _risen(pairing: Pairing, metric: str, at_least: float) -> list[str]:
    """The items that rose by half or more, the largest rise first."""
    if metric not in pairing.a.metrics or metric not in pairing.b.metrics:
        return []
    items, a, b = _paired(pairing, metric)
    risen = np.flatnonzero((b >= _NOTABLY * a) & (b - a > at_least))
    return [pairing.a.ids[index] for index in items[risen[np.argsort((a - b)[risen], kind="stable")]]]


def _sentence(c: Comparison) -> str:
    reasons = {
        "changed": "with another row or check",
        "ungraded": "not graded on both sides",
        "unmatched": "on one side only",
        "out_of_turn": "after an unfinished item in the stored order",
    }
    left_out = ", ".join(f"{number:,} {reasons[why]}" for why, number in c.left_out.items() if number)
    left_out = f" Left out: {left_out}." if left_out else ""
    if c.difference is None or c.interval is None or c.p is None:
        return f"{c.b} against {c.a}: no item is graded on both sides, so there is no rate to compare.{left_out}"
    low, high = (f"{100 * edge:+.1f}" for edge in c.interval)
    figures = f"{100 * c.difference:+.1f} points ({low} to {high}) on {count(c.pairs, 'item')}, {p_value(c.p)}."
    if c.winner:
        return f"{c.b} is {'better' if c.winner == c.b else 'worse'} than {c.a}: {figures}{left_out}"
    more = f" A gap of this size would take about {c.more_items:,} more items to show." if c.more_items else ""
    return f"{c.b} against {c.a} is undecided: {figures}{more}{left_out}"


def gate(comparisons: Sequence[Comparison]) -> list[str]:
    """Why `--fail-if-worse` fails, if it does. Side b is the new one."""
    failures = []
    for c in comparisons:
        items = c.pairs + sum(c.left_out.values())
        if c.winner == c.a:
            failures.append(f"{c.b} is worse than {c.a}")
        elif not c.pairs or c.pairs < MOSTLY * items:
            failures.append(
                f"only {c.pairs:,} of {items:,} checked items could be paired for {c.b}; the gate needs 90%"
            )
    return failures
