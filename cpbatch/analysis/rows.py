"""One row per planned call: what `export` writes."""

from collections.abc import Iterator
from typing import Any

import msgspec

from cpbatch.store.answers import Answer, Answers
from cpbatch.store.folder import RunFolder


def rows(folder: RunFolder) -> Iterator[dict[str, Any]]:
    with Answers(folder) as answers:
        names = [variant.name for variant in answers.layout.variants]
        marker = {"rehearsal": True} if answers.manifest.rehearsal else {}
        for answer in answers:
            record, grade = answer.record, answer.grade
            yield {
                "item": answer.item.id,
                "category": answer.item.category,
                "variant": names[answer.variant],
                "repeat": answer.repeat,
                "row": answer.item.row,
                "status": record.status,
                "error": record.error,
                "text": record.text,
                "output": record.output,
                "grade": grade and grade.grade,
                "reason": grade and grade.reason,
                "measures": grade and grade.measures,
                "model": record.model,
                "stop_reason": record.stop_reason,
                "usage": record.usage and msgspec.structs.asdict(record.usage),
                "cost_usd": _cost(answer),
                "latency_ms": record.latency_ms,
                "turns": record.turns,
                "cli_version": record.cli_version,
                "finished_at": record.finished_at,
                **({"work": msgspec.to_builtins(record.work)} if record.work else {}),
                **marker,
            }


def _cost(answer: Answer) -> float | None:
    """With the known cost of the call's other attempts, so that a column of these adds up to what was spent."""
    cost = answer.record.cost_usd
    if cost is None or not answer.other_attempts:
        return cost
    return round(cost + sum(attempt.cost_usd or 0 for attempt in answer.other_attempts), 10)
