"""Plotly figures of a Summary, by the title of the section that they belong to. page.js adds the theme."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cpbatch.analysis.summarize import Source
from cpbatch.analysis.summary import Comparison, Effect, Summary, Tally, VariantSummary
from cpbatch.analysis.timeline import Timeline, timeline
from cpbatch.pool.quota import window_name

Trace = dict[str, Any]

# After Okabe and Ito's colours, which stay apart for colour-blind readers and on both backgrounds.
_COLOURS = ("#0a84d0", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_GOOD, _BAD, _GREY = "#009e73", "#d55e00", "#8b949e"
_RATE_AXIS = {"range": [-0.03, 1.03], "tickformat": ".0%", "zeroline": False}
_MOST_ROWS = 40


@dataclass
class Chart:
    caption: str
    figure: dict[str, Any]


def charts(summary: Summary, sources: Sequence[Source]) -> dict[str, list[Chart]]:
    variants = summary.variants
    colours = {variant.name: _COLOURS[index % len(_COLOURS)] for index, variant in enumerate(variants)}
    timelines = {source.label: timeline(source.results.folder) for source in sources if source.results}
    found = {
        "Results": _rates(variants, colours),
        "Cost and speed": (*_front(variants, colours), *_latency(variants, colours)),
        "By category": _categories(variants, colours),
        "Comparisons": _differences(summary.comparisons),
        "Against the baseline": _differences(summary.baseline.comparisons if summary.baseline else []),
        "Effects": (_effects(control.variant, summary.effects) for control in summary.controls if summary.effects),
        "Timeline": (_timeline(name, night) for name, night in timelines.items() if night),
    }
    return {title: figures for title, own in found.items() if (figures := list(own))}


def _label(text: str, length: int = 22) -> str:
    """Plotly reads tags in labels."""
    return html.escape(
        text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 + 1 :]}", quote=False
    )


def _rows(caption: str, labels: Sequence[str], traces: list[Trace], xaxis: Trace, per_row: int = 1) -> Chart:
    """Rows are placed by number, so that two labels that shorten alike stay two rows."""
    yaxis = {"tickvals": list(range(len(labels))), "ticktext": labels, "range": [len(labels) - 0.5, -0.5]}
    legend = any("name" in trace for trace in traces)
    layout = {"xaxis": xaxis, "yaxis": yaxis | {"showgrid": False, "zeroline": False}, "showlegend": legend}
    height = 60 + 40 * legend + len(labels) * (22 + 12 * per_row)
    return Chart(caption, {"data": traces, "layout": layout | {"height": height}})


def _ranges(rows: Sequence[tuple[float, float, float, float]], colour: str, spec: str, **extra: Any) -> Trace:
    """A dot with a bar, for each (row, value, low, high)."""
    ys, xs, lows, highs = zip(*rows, strict=True)
    bars = {
        "array": [h - x for x, h in zip(xs, highs, strict=True)],
        "arrayminus": [x - w for x, w in zip(xs, lows, strict=True)],
    }
    return {
        "x": xs,
        "y": ys,
        "mode": "markers",
        "marker": {"color": colour, "size": 10},
        "error_x": bars | {"color": colour, "width": 0, "thickness": 2.5},
        "customdata": list(zip(lows, highs, strict=True)),
        "hovertemplate": f"%{{x:{spec}}} (%{{customdata[0]:{spec}}} to %{{customdata[1]:{spec}}})<extra></extra>",
        "showlegend": "name" in extra,
        **extra,
    }


def _rate(row: float, tally: Tally) -> list[tuple[float, float, float, float]]:
    return [(row, tally.rate, *tally.interval)] if tally.rate is not None and tally.interval else []


def _rates(variants: list[VariantSummary], colours: dict[str, str]) -> Iterator[Chart]:
    if graded := [variant for variant in variants if variant.graded]:
        traces = [_ranges(_rate(row, variant), colours[variant.name], ".1%") for row, variant in enumerate(graded)]
        yield _rows("Pass rate, with its 95% interval", [_label(v.name) for v in graded], traces, _RATE_AXIS)


def _categories(variants: list[VariantSummary], colours: dict[str, str]) -> Iterator[Chart]:
    names = list(dict.fromkeys(t.category for variant in variants for t in variant.by_category if t.graded))[
        :_MOST_ROWS
    ]
    traces = []
    for index, variant in enumerate(variants):
        shift = 0.7 * ((index + 0.5) / len(variants) - 0.5)
        own = [tally for tally in variant.by_category if tally.category in names]
        if rows := [row for tally in own for row in _rate(names.index(tally.category) + shift, tally)]:
            traces.append(_ranges(rows, colours[variant.name], ".1%", name=_label(variant.name)))
    if traces:
        yield _rows(
            "Pass rate by category, with its 95% interval", list(map(_label, names)), traces, _RATE_AXIS, len(variants)
        )


def _front(variants: list[VariantSummary], colours: dict[str, str]) -> Iterator[Chart]:
    priced = [v for v in variants if v.rate is not None and v.cost_per_item_usd is not None]
    if len(priced) < 2:
        return
    front: list[VariantSummary] = []
    for variant in sorted((v for v in priced if v.pareto), key=lambda v: (v.cost_per_item_usd, -(v.rate or 0))):
        front += [variant] * (not front or (variant.rate or 0) > (front[-1].rate or 0))
    line = {
        "x": [v.cost_per_item_usd for v in front],
        "y": [v.rate for v in front],
        "mode": "lines",
        "hoverinfo": "skip",
    }
    traces: list[Trace] = [line | {"line": {"color": _GREY, "dash": "dot", "shape": "hv"}, "showlegend": False}]
    for v in priced:
        marker = {"color": colours[v.name], "size": 13, "symbol": "circle" if v.pareto else "circle-open"}
        traces.append(
            {"x": [v.cost_per_item_usd], "y": [v.rate], "mode": "markers", "name": _label(v.name)}
            | {"marker": marker | {"line": {"width": 0 if v.pareto else 2.5}}, "hovertemplate": "%{y:.1%} at %{x:$.3r}"}
        )
    xaxis = {"title": {"text": "cost per item"}, "tickformat": "$~r", "rangemode": "tozero", "nticks": 6}
    caption = "Cost against pass rate. Filled dots are Pareto-optimal on rate, cost and latency; the line is the front"
    yield Chart(caption, {"data": traces, "layout": {"xaxis": xaxis, "yaxis": _RATE_AXIS, "height": 340}})


def _latency(variants: list[VariantSummary], colours: dict[str, str]) -> Iterator[Chart]:
    timed = [
        (v.name, v.latency_median_ms / 1000, v.latency_p95_ms / 1000)
        for v in variants
        if v.latency_median_ms and v.latency_p95_ms
    ]
    traces = [
        _ranges([(row, median, median, p95)], colours[name], ".3r") for row, (name, median, p95) in enumerate(timed)
    ]
    if traces:
        xaxis = {"ticksuffix": "s", "rangemode": "tozero"}
        yield _rows(
            "Latency, from the median to the 95th percentile", [_label(name) for name, _, _ in timed], traces, xaxis
        )


def _differences(comparisons: list[Comparison]) -> Iterator[Chart]:
    labels: list[str] = []
    traces = []
    for c in comparisons[:_MOST_ROWS]:
        if c.difference is not None and c.interval:
            colour = {c.b: _GOOD, c.a: _BAD, None: _GREY}[c.winner]
            traces.append(
                _ranges([(len(labels), 100 * c.difference, 100 * c.interval[0], 100 * c.interval[1])], colour, "+.1f")
            )
            labels.append(f"{_label(c.b)}<br>against {_label(c.a)}")
    if traces:
        xaxis = {"rangemode": "tozero", "zerolinecolor": _GREY, "tickformat": "+~f"}
        yield _rows(
            "Difference in pass rate, in points, with its 95% interval. Grey is undecided", labels, traces, xaxis, 2
        )


def _effects(variant: str, effects: list[Effect]) -> Chart:
    own = [effect for effect in effects if effect.variant == variant][:100]
    rows = list(range(len(own)))
    noise = {
        "type": "bar",
        "orientation": "h",
        "marker": {"color": _GREY, "opacity": 0.3},
        "name": "noise",
        "width": 0.6,
    }
    traces: list[Trace] = [noise | {"x": [effect.noise for effect in own], "y": rows, "hovertemplate": "%{x:.2f}"}]
    for name, distinct, colour in (("a real effect", True, _COLOURS[0]), ("no effect seen", False, _GREY)):
        ys = [row for row in rows if own[row].distinct == distinct]
        dots = {"mode": "markers", "name": name, "marker": {"color": colour, "size": 10}, "hovertemplate": "%{x:.2f}"}
        traces.append(dots | {"x": [own[row].distance for row in ys], "y": ys})
    caption = f"{variant}: distance from the control, against what chance alone stays under 19 times in 20"
    return _rows(caption, [_label(effect.item) for effect in own], traces, {"rangemode": "tozero"}, per_row=0)


def _timeline(name: str, night: Timeline) -> Chart:
    def local(epoch: float) -> str:
        return datetime.fromtimestamp(epoch).isoformat()

    line = {"x": list(map(local, night.times)), "mode": "lines", "connectgaps": True}
    traces = [line | {"y": night.answers, "name": "answers", "line": {"color": _COLOURS[0]}}]
    traces += [line | {"y": night.errors, "name": "failed attempts", "line": {"color": _BAD}}] * bool(night.errors[-1])
    for colour, (window, fill) in zip(_COLOURS[1:], night.usage.items(), strict=False):
        style = {"color": colour, "dash": "dot", "shape": "hv"}
        traces.append(line | {"y": fill, "name": _label(f"{window_name(window)} window"), "yaxis": "y2", "line": style})
    shade = {
        "type": "rect",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": _GREY,
        "opacity": 0.2,
        "line": {"width": 0},
    }
    layout: Trace = {"height": 320, "showlegend": True, "xaxis": {"nticks": 4}, "yaxis": {"rangemode": "tozero"}}
    layout["shapes"] = [shade | {"x0": local(wait.start), "x1": local(wait.until)} for wait in night.waits]
    if night.usage:
        axis = {
            "overlaying": "y",
            "side": "right",
            "showgrid": False,
            "range": [0, 1.03],
            "dtick": 0.25,
            "tickmode": "linear",
        }
        layout["yaxis2"] = _RATE_AXIS | axis
    return Chart(
        f"{name} over time" + ". Shading is a wait for the plan" * bool(night.waits), {"data": traces, "layout": layout}
    )
