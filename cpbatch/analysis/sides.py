"""A Side is one variant of a run or a baseline: its figures, and its results item by item."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpbatch.analysis.results import CODES, FAIL, NO_CHECK, PASS, TOKENS, WAITING, Floats, Indices, Results
from cpbatch.analysis.sequential import anytime_interval, shuffled
from cpbatch.analysis.statistics import rate_interval, row_means
from cpbatch.analysis.summary import CategoryTally, ItemResult, VariantSummary
from cpbatch.records import Item, digest
from cpbatch.units import timestamp


@dataclass(eq=False)
class Side:
    summary: VariantSummary
    ids: list[str]
    fingerprints: Callable[[], list[str]]
    """A hash of each item's row and checks. Only comparisons between runs need it."""
    passes: Floats
    graded: Floats
    checked: NDArray[np.bool_]
    metrics: dict[str, Floats]
    """Each item's mean, or NaN."""
    categories: dict[str, Indices] = field(default_factory=dict)
    order: Indices | None = None
    """For a run that may have stopped early: its items in their stored order, up to the first unfinished one."""

    @property
    def name(self) -> str:
        return self.summary.name


def fingerprint(item: Item) -> str:
    return digest(sorted(item.row.items()), [sorted(check.items()) for check in item.expect])[:12]


def sides_of(results: Results) -> Iterator[Side]:
    groups: dict[str, list[int]] = {}
    for index, category in enumerate(results.categories if any(results.categories) else ()):
        groups.setdefault(category or "(none)", []).append(index)
    categories = {name: np.array(indices) for name, indices in groups.items()}
    fingerprints = cache(lambda: [fingerprint(item) for item in results.folder.plan()[1]])
    seed = results.manifest.order_seed
    stored_order = None if seed is None else shuffled(results.ids, seed)
    for index, variant in enumerate(results.layout.variants):
        calls, texts = results.calls[:, index], results.texts[index]
        passes, graded = _counts(calls)
        identical = _identical(calls["answer"])
        measures = {name: values[:, index] for name, values in results.measures.items()}
        output_tokens = np.where(np.isnan(calls["turns"]), np.nan, calls["output_tokens"])
        per_call = {"cost_usd": calls["cost"], "latency_ms": calls["latency"], "output_tokens": output_tokens}
        per_call |= {"turns": calls["turns"]} | {f"measures.{name}": values for name, values in measures.items()}
        metrics = {name: row_means(values) for name, values in per_call.items()} | {"variety": 1 - identical}
        answered_at = _quantile(calls["at"], 0.5)
        summary = VariantSummary(
            **_tally(calls, seed is not None, only_item=len(calls) == 1),
            name=variant.name,
            run=results.folder.name,
            model=variant.model,
            effort=variant.effort,
            cli_versions=sorted(texts.cli_versions),
            answered_at=None if answered_at is None else timestamp(answered_at),
            identical=_mean(identical),
            measures={name: mean for name, values in measures.items() if (mean := _mean(values)) is not None},
            fields={name: dict(counts.most_common()) for name, counts in texts.fields.items()},
            by_category=[
                CategoryTally(category=name, **_tally(calls[indices], seed is not None))
                for name, indices in categories.items()
            ],
            items=[
                ItemResult(item, int(k), int(n), 0 < k < n, None if math.isnan(same) else same)
                for item, k, n, same in zip(
                    results.ids, passes.tolist(), graded.tolist(), identical.tolist(), strict=True
                )
            ],
        )
        order = stored_order
        if order is not None:
            unfinished = ((calls["grade"] == WAITING) | (calls["status"] == CODES["pending"])).any(axis=1)[order]
            order = order[: int(unfinished.argmax())] if unfinished.any() else order
        checked = (calls["grade"] != NO_CHECK).any(axis=1)
        yield Side(summary, results.ids, fingerprints, passes, graded, checked, metrics, categories, order)


def _counts(calls: NDArray[Any]) -> tuple[Floats, Floats]:
    return (calls["grade"] == PASS).sum(axis=1, dtype=float), (calls["grade"] >= FAIL).sum(axis=1, dtype=float)


def _tally(calls: NDArray[Any], sequential: bool, only_item: bool = False) -> dict[str, Any]:
    # The repeats of a task's only item are the sample: there are no other items to generalize to.
    passes, graded = _counts(calls.reshape(-1, 1) if only_item else calls)
    passed, total = int(passes.sum()), int(graded.sum())
    checked = int((calls["grade"] != NO_CHECK).sum())
    statuses = np.bincount(calls["status"].astype(int).ravel(), minlength=len(CODES)).tolist()
    tokens = {name: int(calls[name].sum()) for name in TOKENS}
    input_tokens = sum(tokens.values()) - tokens["output_tokens"]
    spent, unknown = float(calls["spent"].sum()), int(calls["unknown"].sum())
    interval = None
    if total and sequential:
        low, high = anytime_interval(passes[graded > 0] / graded[graded > 0], 0, 1)
        interval = min(low, passed / total), max(high, passed / total)
    elif total:
        interval = rate_interval(passes, graded)
    return {
        "n": calls.size,
        "graded": total,
        "passed": passed,
        "failed": total - passed,
        "errors": statuses[CODES["error"]],
        **{status: statuses[CODES[status]] for status in ("truncated", "invalid", "refused", "pending")},
        "ungraded": checked - total,
        "rate": passed / total if total else None,
        "interval": interval,
        "range": (passed / checked, (passed + checked - total) / checked) if checked else None,
        "cost_usd": None if unknown and not spent else round(spent, 10),
        "unknown_costs": unknown,
        "cost_per_item_usd": _mean(calls["cost"]),
        "latency_median_ms": _quantile(calls["latency"], 0.5),
        "latency_p95_ms": _quantile(calls["latency"], 0.95),
        "mean_turns": _mean(calls["turns"]),
        "tokens": tokens,
        "cache_hit_rate": tokens["cache_read_input_tokens"] / input_tokens if input_tokens else None,
    }


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(f"{known.mean():.12g}") if len(known) else None  # so that equal costs compare as equal


def _quantile(values: Floats, share: float) -> float | None:
    known = values[~np.isnan(values)]
    return round(float(np.quantile(known, share)), 3) if len(known) else None


def _identical(answers: Floats) -> Floats:
    """For each item, the share of pairs of its answers that are the same."""
    ordered, position = np.sort(answers, axis=1), np.arange(1, answers.shape[1])
    run_start = np.maximum.accumulate(np.where(ordered[:, 1:] == ordered[:, :-1], 0, position), axis=1)
    count = (~np.isnan(answers)).sum(axis=1)
    share: Floats = (position - run_start).sum(axis=1) / np.where(count > 1, count * (count - 1) / 2, np.nan)
    return share
