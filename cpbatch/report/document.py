"""A Summary as headings, sentences and tables. The terminal, Markdown and HTML all show this one document."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from cpbatch.analysis.summary import Comparison, Control, Delta, Effect, Summary, Tally, VariantSummary
from cpbatch.report import REHEARSAL
from cpbatch.units import count, latency, money, p_value

_LISTED = 10
_MOST_ROWS = 120


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: tuple[str, ...] = ()
    """Besides the first, those that hold words rather than figures."""

    def __post_init__(self) -> None:
        """A column with nothing in it is left out."""
        kept = [index for index in range(len(self.header)) if any(row[index] for row in self.rows)]
        self.header = [self.header[index] for index in kept]
        self.rows = [[row[index] for index in kept] for row in self.rows]

    def is_text(self, column: int) -> bool:
        return not column or self.header[column] in self.text_columns


@dataclass
class Detail:
    """A sentence that supports the one above it."""

    text: str


Block = str | Detail | Table


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


def sections(summary: Summary) -> list[Section]:
    """The first has no title. Sections with no data are left out."""
    contents: dict[str, Iterable[Block]] = {
        "": _overview(summary),
        "Results": [_rates(summary.variants)],
        "Cost and speed": _costs(summary.variants),
        "By category": _categories(summary.variants),
        "Comparisons": _comparisons(summary.comparisons),
        "Against the baseline": _baseline(summary),
        "Recommendation": [recommendation.text for recommendation in summary.recommendations],
        "Items": _items(summary),
        "Output": _output(summary.variants),
        "Effects": _effects(summary),
        "Notes": summary.notes,
    }
    return [Section(title, blocks) for title, content in contents.items() if (blocks := list(content))]


def percent(share: float | None, places: int = 1) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return ""
    least = 10 ** -(places + 2)
    shown = min(max(share, least), 1 - least) if 0 < share < 1 else share
    return f"{100 * shown:.{places}f}".removesuffix(".0") + "%"


def _span(edges: tuple[float, float] | None) -> str:
    return f"{percent(edges[0])[:-1]} to {percent(edges[1])}" if edges else ""


def _figure(number: int) -> str:
    return f"{number:,}" if number else ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")


def _limited(table: Table) -> Iterator[Block]:
    hidden, table.rows = len(table.rows) - _MOST_ROWS, table.rows[:_MOST_ROWS]
    yield from [table] * bool(table.rows)
    yield from [Detail(f"{hidden:,} more rows are in --format json.")] * (hidden > 0)


def headline(summary: Summary) -> str | None:
    """Who won and how surely; or, for one variant, its effects, or its rate against the baseline."""
    if len(summary.controls) == len(summary.variants) == 1:
        return _effects_found(summary.controls[0], summary.effects)
    graded = [variant for variant in summary.variants if variant.graded]
    if not graded:
        return None
    for variant in graded:
        own = [c for c in summary.comparisons if variant.name in (c.a, c.b)]
        if own and len(own) == len(summary.variants) - 1 and all(c.winner == variant.name for c in own):
            rivals = "each of the others" if len(own) > 1 else own[0].a if own[0].b == variant.name else own[0].b
            where = " on the items that they share a grade for" * any(sum(c.left_out.values()) for c in own)
            surely = p_value(max(c.p or 0 for c in own))
            return f"{variant.name} wins with {percent(variant.rate)}: it beats {rivals}{where} ({surely})."
    top = max(graded, key=lambda variant: variant.rate or 0)
    if len(tied := [variant.name for variant in graded if variant.rate == top.rate]) > 1:
        return f"No overall winner: {' and '.join(tied)} share the top rate, {percent(top.rate)}."
    if len(graded) > 1:
        return (
            f"No overall winner: {top.name} has the top rate, {percent(top.rate)}, but is not shown to beat the rest."
        )
    changes = [c for c in (summary.baseline.comparisons if summary.baseline else ()) if c.winner]
    since = "".join(f", {'better' if c.winner == c.b else 'worse'} than {c.a}" for c in changes)
    return f"{top.name} passes {percent(top.rate)} of {top.graded:,} graded ({_span(top.interval)}){since}."


def _overview(summary: Summary) -> Iterator[Block]:
    if summary.rehearsal:
        yield REHEARSAL
    if text := headline(summary):
        yield text
    for run in summary.runs:
        cost = "cost unknown" if run.cost_usd is None else f"{money(run.cost_usd)} at list prices"
        cost += f" ({money(run.judge_cost_usd)} of it for the judge)" if run.judge_cost_usd else ""
        cost += f", and {count(run.unknown_costs, 'attempt')} of unknown cost" * bool(
            run.unknown_costs and run.cost_usd
        )
        yield f"{run.name}: {run.done:,} of {count(run.calls, 'call')} done, {cost}."


_RATE_HEADER = ["rate", "passed", "95% interval", "possible", "errors", "truncated"]


def _rate_cells(tally: Tally) -> list[str]:
    return [
        percent(tally.rate) or "not measurable",
        f"{tally.passed:,}/{tally.graded:,}" if tally.graded or tally.ungraded else "",
        _span(tally.interval),
        _span(tally.range) if tally.ungraded else "",
        _figure(tally.errors),
        _figure(tally.truncated),
    ]


def _rates(variants: list[VariantSummary]) -> Table:
    rows = [[v.name, f"{v.n:,}", *_rate_cells(v), *map(_figure, (v.invalid, v.refused, v.pending))] for v in variants]
    return Table(["variant", "calls", *_RATE_HEADER, "invalid", "refused", "pending"], rows)


def _cost_cells(tally: Tally) -> list[str]:
    answered = tally.latency_median_ms is not None
    return [money(tally.cost_per_item_usd) * answered, latency(tally.latency_median_ms) * answered]


def _costs(variants: list[VariantSummary]) -> Iterator[Block]:
    if not any(variant.answered_at for variant in variants):
        return
    takes_turns = any(variant.mean_turns and variant.mean_turns != 1 for variant in variants)
    rows = [
        [
            v.name,
            *_cost_cells(v),
            latency(v.latency_p95_ms) if v.latency_p95_ms is not None else "",
            _figure(sum(v.tokens.values()) - v.tokens["output_tokens"]),
            _figure(v.tokens["output_tokens"]),
            percent(v.cache_hit_rate, 0),
            f"{v.mean_turns:.1f}" if v.mean_turns and takes_turns else "",
        ]
        for v in variants
    ]
    yield Table(["variant", "cost/item", "median", "p95", "tokens in", "out", "cache hits", "mean turns"], rows)
    if len(variants) > 1 and any(variant.graded for variant in variants):
        rows = [
            [v.name, percent(v.rate), *_cost_cells(v), "optimal" if v.pareto else v.pareto_reason or ""]
            for v in variants
        ]
        yield Table(["variant", "rate", "cost/item", "median", "Pareto"], rows, ("Pareto",))


def _categories(variants: list[VariantSummary]) -> Iterator[Block]:
    groups: dict[str, list[list[str]]] = {}
    for variant in variants:
        for tally in variant.by_category:
            name = variant.name if len(variants) > 1 else ""
            groups.setdefault(tally.category, []).append([name, *_rate_cells(tally), *_cost_cells(tally)])
    rows = [["" if index else category, *row] for category, group in groups.items() for index, row in enumerate(group)]
    yield from _limited(Table(["category", "variant", *_RATE_HEADER, "cost/item", "median"], rows, ("variant",)))


def _baseline(summary: Summary) -> Iterator[Block]:
    if baseline := summary.baseline:
        commit = f" at commit {baseline.commit[:10]}" if baseline.commit else ""
        yield f"{baseline.path}, pinned on {baseline.pinned_at[:10]}{commit}."
        yield from _comparisons(baseline.comparisons)


def _comparisons(comparisons: list[Comparison]) -> Iterator[Block]:
    for c in comparisons:
        yield c.text
        lists = {f"Better on {c.a}": c.flipped["a"], f"Better on {c.b}": c.flipped["b"]}
        lists |= {f"Slower on {c.b}": c.slower, f"Dearer on {c.b}": c.dearer}
        yield from (Detail(f"{label}: {_listed(items)}") for label, items in lists.items() if items)
    rows = [
        ["" if index else f"{c.b} - {c.a}", *_delta_cells(delta)]
        for c in comparisons
        for index, delta in enumerate(delta for delta in c.deltas if delta.difference or delta.metric != "turns")
    ]
    yield from _limited(Table(["per item", "of", "from", "to", "change", "95% interval"], rows, ("of",)))


def _delta_cells(delta: Delta) -> list[str]:
    def shown(value: float, sign: str = "") -> str:
        own = {"cost_usd": money, "latency_ms": latency}.get(delta.metric)
        return sign * (value > 0) + (own(value) if own else number(value))

    name = delta.metric.removeprefix("measures.") if "." in delta.metric else delta.metric.removesuffix("_usd")
    interval = " to ".join(shown(edge, "+") for edge in delta.interval or ())
    name = name.removesuffix("_ms").replace("output_tokens", "output tokens")
    return [name, shown(delta.a), shown(delta.b), shown(delta.difference, "+"), interval]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 9) + 0:.3g}"


def suspects(summary: Summary) -> Iterator[str]:
    fails, passes = ([s.item for s in summary.suspect_items if s.kind == kind] for kind in ("all_fail", "all_pass"))
    several = len(summary.variants) > 1
    if fails:
        lead = "Every variant fails" if several else "Never passed"
        advice = "suspect the item" if several else "suspect the item as well as the model"
        yield f"{lead} ({len(fails):,}; {advice}): {_listed(fails)}"
    if passes and several:
        yield f"Every variant passes ({len(passes):,}; tells nothing): {_listed(passes)}"


def _items(summary: Summary) -> Iterator[Block]:
    yield from suspects(summary)
    for variant in summary.variants:
        if flaky := [f"{item.item} ({item.passed} of {item.graded})" for item in variant.items if item.flaky]:
            yield f"Flaky on {variant.name}: {_listed(flaky)}"
        if variant.identical is not None:
            yield f"On {variant.name}, {percent(variant.identical)} of pairs of repeats gave an identical answer."


def _output(variants: list[VariantSummary]) -> Iterator[Block]:
    counted = dict.fromkeys((name, value) for v in variants for name, counts in v.fields.items() for value in counts)
    rows = [
        [name, value, *(f"{variant.fields.get(name, {}).get(value, 0):,}" for variant in variants)]
        for name, value in sorted(counted, key=lambda pair: pair[0])
    ]
    yield from _limited(Table(["field", "value", *(variant.name for variant in variants)], rows, ("value",)))
    rows = [
        [name, *(number(v.measures[name]) if name in v.measures else "" for v in variants)]
        for name in dict.fromkeys(name for variant in variants for name in variant.measures)
    ]
    yield from _limited(Table(["mean of", *(variant.name for variant in variants)], rows))


def _effects(summary: Summary) -> Iterator[Block]:
    for control in summary.controls:
        own = [effect for effect in summary.effects if effect.variant == control.variant]
        yield _effects_found(control, own)
        profile = ", ".join(f"{name} {number(mean)}" for name, mean in control.means.items())
        yield Detail(f"The control's own profile, from {count(control.answers, 'answer')}: {profile}")
        if idle := [effect.item for effect in own if not effect.distinct]:
            yield Detail(f"No effect seen: {_listed(idle)}")
        if twins := sorted({" = ".join(sorted((e.item, e.same_as))) for e in own if e.same_as}):
            yield Detail(f"Nearly the same: {_listed(twins)}")
        header = ["item", "distance", "noise", "p", "compliance", "what moved"]
        yield from _limited(Table(header, [_effect_cells(effect) for effect in own], ("what moved",)))


def _effects_found(control: Control, effects: list[Effect]) -> str:
    found = f"{sum(effect.distinct for effect in effects):,} of {count(len(effects), 'item')}"
    return f"On {control.variant}, {found} differ from the control ({control.item}) beyond noise."


def _effect_cells(effect: Effect) -> list[str]:
    moved = ", ".join(f"{name} {'+' * (by > 0)}{number(by)}" for name, by in list(effect.moved.items())[:3])
    figures = [f"{effect.distance:.1f}", f"{effect.noise:.1f}", f"{effect.p_adjusted:.2g}"]
    return [effect.item, *figures, percent(effect.compliance, 0), moved]
