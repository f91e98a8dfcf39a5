"""How a run went over time, from every attempt in its journal."""

from array import array
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from cpbatch.store.folder import RunFolder
from cpbatch.store.journal import scan
from cpbatch.store.progress import Wait

_STEPS = 200


@dataclass
class Timeline:
    times: list[float]
    answers: list[int]
    """So far, at each time."""
    errors: list[int]
    usage: dict[str, list[float | None]]
    """Each plan window's fill, where a reply in that step told it."""
    waits: list[Wait]


def timeline(folder: RunFolder) -> Timeline | None:
    answers, errors = array("d"), array("d")
    windows: dict[str, array[float]] = {}
    for _, _, record in scan(folder.journal_path):
        if record and record.finished_at and record.status != "pending":
            at = datetime.fromisoformat(record.finished_at).timestamp()
            (errors if record.status == "error" else answers).append(at)
            for name, window in record.quota.windows.items() if record.quota else ():
                windows.setdefault(name, array("d")).extend((at, window.used))
    if len(moments := np.concatenate([answers, errors])) < 2 or moments.min() == moments.max():
        return None
    times = np.linspace(moments.min(), moments.max(), _STEPS)
    usage: dict[str, list[float | None]] = {}
    for name, pairs in windows.items():
        last_in_step = dict(zip(np.searchsorted(times, pairs[::2]).tolist(), pairs[1::2], strict=True))
        usage[name] = [last_in_step.get(step) for step in range(_STEPS)]
    so_far = [np.searchsorted(np.sort(events), times, side="right").tolist() for events in (answers, errors)]
    progress = folder.progress()
    return Timeline(times.tolist(), so_far[0], so_far[1], usage, progress.waits if progress else [])
