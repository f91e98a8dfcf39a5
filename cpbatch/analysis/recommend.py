"""Which variant to use: the Pareto front, and a recommendation for each category."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache

import numpy as np

from cpbatch.analysis.compare import MOSTLY, Pairing
from cpbatch.analysis.sides import Side
from cpbatch.analysis.summary import Recommendation, Tally, VariantSummary
from cpbatch.units import latency, money

STALE_DAYS = 14
_CLOSE = 0.05 + 1e-9
_UNKNOWN_COST = "unknown cost"


def age_in_days(variant: VariantSummary, now: float) -> float:
    return (now - datetime.fromisoformat(variant.answered_at).timestamp()) / 86400 if variant.answered_at else 0


class Field:
    """The sides of one report, as candidates."""

    def __init__(self, sides: Sequence[Side], now: float) -> None:
        self._sides, self._now = sides, now
        self._pairing = cache(Pairing)

    def mark_pareto(self) -> None:
        for side in self._sides:
            side.summary.pareto_reason = self._objection(side, side.summary)
        points = {side: _point(side.summary) for side in self._sides if not side.summary.pareto_reason}
        for side, point in points.items():
            better = next((o for o, other in points.items() if (other <= point).all() and (other < point).any()), None)
            side.summary.pareto = better is None
            side.summary.pareto_reason = f"dominated by {better.name}" if better else None

    def recommendations(self) -> Iterator[Recommendation]:
        """The one source of this advice, for every format."""
        if len(self._sides) < 2 or not any(side.summary.graded for side in self._sides):
            return
        by_category = [{tally.category: tally for tally in side.summary.by_category} for side in self._sides]
        for category in by_category[0] if all(by_category) else ():  # a baseline has none
            tallies = zip(self._sides, by_category, strict=True)
            yield self._recommend(category, {side: own[category] for side, own in tallies if category in own})
        if not all(by_category):
            yield self._recommend(None, {side: side.summary for side in self._sides})

    def _objection(self, side: Side, tally: Tally) -> str | None:
        if not self._pairing(self._sides[0], side).same_items:
            return f"other items or checks than {self._sides[0].name}"
        if not tally.graded or tally.graded < MOSTLY * (tally.graded + tally.ungraded):
            return "under 90% graded"
        if age_in_days(side.summary, self._now) > STALE_DAYS:
            return f"stale, over {STALE_DAYS} days old"
        if not tally.passed:
            return "no pass"
        return _UNKNOWN_COST if tally.cost_per_item_usd is None else None

    def _recommend(self, category: str | None, tallies: dict[Side, Tally]) -> Recommendation:
        label = category or "All items"
        objections = {side: why for side, tally in tallies.items() if (why := self._objection(side, tally))}
        left_out = "".join(
            f" Left out ({why}): {', '.join(side.name for side in objections if objections[side] == why)}."
            for why in dict.fromkeys(objections.values())
        )
        # A row of unknown cost cannot be recommended, but it still shows what rate is possible.
        rates = {s: t.rate or 0 for s, t in tallies.items() if objections.get(s, _UNKNOWN_COST) == _UNKNOWN_COST}
        best = max(rates, key=rates.__getitem__, default=None)
        close = [side for side in rates if best and side not in objections and rates[best] - rates[side] <= _CLOSE]
        if not best or not close:
            return Recommendation(category=category, text=f"{label}: no recommendation.{left_out}")
        cheapest = min(close, key=lambda side: (_point(tallies[side])[1], -rates[side]))
        fastest = min(close, key=lambda side: (_point(tallies[side])[2], -rates[side]))

        def figures(side: Side) -> str:
            tally = tallies[side]
            cost, speed = money(tally.cost_per_item_usd), latency(tally.latency_median_ms)
            return f"{side.name} ({rates[side]:.0%} of {tally.graded:,}, {cost} an item, {speed})"

        if cheapest is fastest:
            text = f"{figures(cheapest)} is the cheapest and the fastest within 5 points of the best."
        else:
            text = (
                f"within 5 points of the best, {figures(cheapest)} is the cheapest and {figures(fastest)} the fastest."
            )
        rivals = [side for side in tallies if self._pairing(self._sides[0], side).same_items]
        sure = len(rivals) > 1 and all(
            self._surely_close(pick, other, category) for pick in {cheapest, fastest} for other in rivals
        )
        text = f"{label}: {text}{'' if sure else ' The sample is too small to be sure.'}{left_out}"
        return Recommendation(
            category=category, best=best.name, cheapest=cheapest.name, fastest=fastest.name, sure=sure, text=text
        )

    def _surely_close(self, pick: Side, other: Side, category: str | None) -> bool:
        if pick is other:
            return True
        pairing = self._pairing(other, pick)
        differences = pairing.differences
        if category is not None:
            differences = differences[np.isin(pairing.in_a, other.categories[category])]
        return bool(len(differences)) and pairing.interval(differences)[0] >= -_CLOSE


def _point(tally: Tally) -> np.ndarray:
    """Lower is better in each."""
    slowness = np.inf if tally.latency_median_ms is None else tally.latency_median_ms
    return np.array([-(tally.rate or 0), tally.cost_per_item_usd, slowness])
