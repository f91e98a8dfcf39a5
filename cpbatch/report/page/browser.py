"""The data of the item browser, within a size that can be mailed. What went wrong is kept first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpbatch.analysis.results import CODES
from cpbatch.analysis.summarize import Source
from cpbatch.analysis.summary import Summary
from cpbatch.report.show import excerpt, expectations
from cpbatch.store import files
from cpbatch.store.answers import Answers
from cpbatch.task.plan import render

FLAGS = ("errors", "flipped", "flaky", "failed")
_BYTES = 17_000_000
_MOST_ANSWERS = 100_000
_MOST_REPEATS = 50
_LONGEST = 4000


@dataclass
class Browser:
    data: bytes
    flags: dict[str, int]
    """How many of the items in `data` each filter keeps."""
    shown: int
    left_out: list[str]


def script_json(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return files.encode(value).replace(b"<", b"\\u003c")


def browser(summary: Summary, sources: Sequence[Source]) -> Browser:
    flags = _flags(summary, sources)
    layouts = [source.results.layout for source in sources if source.results]
    per_item = sum(len(layout.variants) * min(layout.repeats, _MOST_REPEATS) for layout in layouts)
    ranked = sorted(flags, key=lambda item: [flag not in flags[item] for flag in FLAGS])
    entries: dict[str, dict[str, Any]] = {
        item: {"id": item, "flags": flags[item], "variants": []} for item in ranked[: _MOST_ANSWERS // max(per_item, 1)]
    }
    cut = sum(_fill(entries, source) for source in sources)
    encoded, size = {}, 0
    for item, entry in entries.items():
        if (size := size + len(data := script_json(entry)) + 1) > _BYTES:
            break
        encoded[item] = data
    left_out = [f"{len(flags) - len(encoded):,} of {len(flags):,} items, those that passed first"] * (
        len(encoded) < len(flags)
    )
    left_out += [f"repeats after the first {_MOST_REPEATS}"] * any(own.repeats > _MOST_REPEATS for own in layouts)
    left_out += [f"the middle of texts over {_LONGEST:,} characters"] * bool(cut)
    counts = {flag: sum(flag in flags[item] for item in encoded) for flag in FLAGS}
    return Browser(
        b"[" + b",".join(encoded[item] for item in flags if item in encoded) + b"]", counts, len(encoded), left_out
    )


def _flags(summary: Summary, sources: Sequence[Source]) -> dict[str, list[str]]:
    comparisons = summary.comparisons + (summary.baseline.comparisons if summary.baseline else [])
    found: dict[str, set[str]] = {flag: set() for flag in FLAGS}
    found["flipped"] = {item for c in comparisons for items in c.flipped.values() for item in items}
    for result in (result for variant in summary.variants for result in variant.items):
        found["flaky"].update([result.item] * result.flaky)
        found["failed"].update([result.item] * (result.passed < result.graded))
    runs = [source.results for source in sources if source.results]
    for results in runs:
        unusable = np.isin(results.calls["status"], [CODES["error"], CODES["truncated"]]).any(axis=(1, 2))
        found["errors"].update(results.ids[index] for index in np.flatnonzero(unusable))
    return {item: [flag for flag in FLAGS if item in found[flag]] for results in runs for item in results.ids}


def _fill(entries: dict[str, dict[str, Any]], source: Source) -> int:
    """Returns how many texts were cut."""
    cut = 0

    def fit(text: str | None) -> str:
        nonlocal cut
        cut += len(text or "") > _LONGEST
        return excerpt(text or "", _LONGEST)

    if not source.results:
        return 0
    with Answers(source.results.folder) as answers:
        for answer in answers:
            item, record = answer.item, answer.record
            if (entry := entries.get(item.id)) is None or answer.repeat > _MOST_REPEATS:
                continue
            if answer.repeat == 1:
                call = render(answers.layout.variants[answer.variant], item)
                asked = {"system": fit(call.system), "prompt": fit(call.prompt)}
                asked["expected"] = fit(expectations(item))
                entry.setdefault("category", item.category)
                own = {key: text for key, text in asked.items() if entry.setdefault(key, text) != text}
                entry["variants"].append({"name": source.sides[answer.variant].name, "answers": [], **own})
            text = f"{record.text or ''}\n\n{record.work.diff}".strip() if record.work else record.text
            entry["variants"][-1]["answers"].append((answer.outcome, fit(text), fit(answer.reason)))
    return cut
