"""A baseline: a run's results without its answers, one line per item, to commit and compare against."""

import math
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from cpbatch.analysis.sides import Side
from cpbatch.analysis.summary import VariantSummary
from cpbatch.errors import InputError
from cpbatch.store import files
from cpbatch.store.folder import RunFolder
from cpbatch.units import timestamp

FORMAT = 1


class _Item(Struct, omit_defaults=True, gc=False):
    variant: str
    item: str
    passed: int = msgspec.field(name="pass")
    graded: int
    fingerprint: str
    means: dict[str, float]
    checked: bool = True


class Baseline(Struct, kw_only=True):
    format: int = FORMAT
    task: str | None
    """The task's file name: several tasks can share a folder, and so a `baseline.json`."""
    pinned_at: str
    commit: str | None
    order: list[str] | None = None
    """For a run that may have stopped early: its finished items, in their stored order."""
    variants: list[VariantSummary]
    items: list[_Item]

    def sides(self) -> Iterator[Side]:
        for summary in self.variants:
            items = [item for item in self.items if item.variant == summary.name]
            fingerprints, positions = [item.fingerprint for item in items], {i.item: n for n, i in enumerate(items)}
            metrics = dict.fromkeys(name for item in items for name in item.means)
            yield Side(
                msgspec.structs.replace(summary),
                ids=list(positions),
                fingerprints=fingerprints.copy,
                passes=np.array([item.passed for item in items], float),
                graded=np.array([item.graded for item in items], float),
                checked=np.array([item.checked for item in items], bool),
                metrics={name: np.array([item.means.get(name, np.nan) for item in items]) for name in metrics},
                order=None if self.order is None else np.array([positions[item] for item in self.order], np.intp),
            )


class _Version(Struct):
    format: int


def task_path(folder: RunFolder) -> Path | None:
    task = folder.manifest().task
    path = (folder.path / task).resolve() if task else None
    return path if path and path.exists() else None


def beside_task(folder: RunFolder) -> Path | None:
    task = task_path(folder)
    return task and (task if task.is_dir() else task.parent) / "baseline.json"


def read(path: Path) -> Baseline:
    try:
        data = path.read_bytes()
        if (found := msgspec.json.decode(data, type=_Version).format) > FORMAT:
            raise InputError(f"this baseline has format {found}, and this cpbatch reads up to {FORMAT}", path)
        baseline = msgspec.json.decode(data, type=Baseline)
    except (OSError, ValueError) as error:
        raise InputError(f"this is not a readable baseline: {error}", path, "`cpbatch pin RUN` writes one.") from None
    names = {variant.name for variant in baseline.variants}
    rows = {(item.variant, item.item) for item in baseline.items}
    ordered = {(name, item) for name in names for item in baseline.order or ()}
    if len(rows) < len(baseline.items) or names != {name for name, _ in rows} or not names or not ordered <= rows:
        raise InputError("the items of this baseline do not fit together, as after a bad merge", path, "Pin it again.")
    return baseline


def write(path: Path, task: Path | None, sides: Sequence[Side]) -> None:
    orders = [side.order for side in sides if side.order is not None]
    head = Baseline(
        task=task.name if task else None,
        pinned_at=timestamp(time.time()),
        commit=_commit(task.parent if task else path.parent),
        order=[sides[0].ids[index] for index in min(orders, key=len)] if orders else None,
        variants=[msgspec.structs.replace(side.summary, items=[], by_category=[]) for side in sides],
        items=[],
    )
    lines = b",\n".join(b"    " + files.encode(item) for side in sides for item in _items(side))
    path.parent.mkdir(parents=True, exist_ok=True)
    files.replace(path, [files.pretty(head).removesuffix(b"]\n}\n"), b"\n", lines, b"\n  ]\n}\n"])


def _items(side: Side) -> Iterator[_Item]:
    metrics = {name: values.tolist() for name, values in side.metrics.items()}
    for index, (item, fingerprint) in enumerate(zip(side.ids, side.fingerprints(), strict=True)):
        means = {name: float(f"{own[index]:.6g}") for name, own in metrics.items() if not math.isnan(own[index])}
        passed, graded, checked = int(side.passes[index]), int(side.graded[index]), bool(side.checked[index])
        yield _Item(side.name, item, passed, graded, fingerprint, means, checked)


def _commit(folder: Path) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            ["git", "rev-parse", "HEAD"], cwd=folder, text=True, stderr=subprocess.DEVNULL
        ).strip()
    return None
