"""Run folders with chosen results, for tests and benchmarks of what reads them."""

import time
from pathlib import Path

import numpy as np

from cpbatch.records import Grade, Item, Record, Usage, Variant
from cpbatch.store import files
from cpbatch.store.folder import Layout, Manifest, RunFolder
from cpbatch.units import timestamp


def stored_run(name, results, *, cost=None, latency=None, categories=None, rows=None, days_old=0, **extra):
    """`results` maps each variant to its items' results: 1, 0 or a status, or a list of them for repeats.

    `cost` and `latency` map variants to a figure. `extra` may hold `measures` (item by repeat by number), `control`
    and `order_seed`.
    """
    results = {variant: [np.ravel(np.array(r, object)) for r in own] for variant, own in results.items()}
    first, measures = next(iter(results.values())), extra.get("measures")
    layout = Layout(
        items=len(first),
        variants=[Variant(variant, variant) for variant in results],
        repeats=len(first[0]),
        control=extra.get("control"),
    )
    items = [
        Item(
            id=f"i{n}",
            row={"prompt": f"prompt {n}"} | (rows or {}).get(n, {}),
            category=categories and categories[n],
            expect=[{"type": "equals", "value": "right"}],
            requests=[f"{variant}-{n}" for variant in results],
        )
        for n in range(layout.items)
    ]
    folder, finished_at = RunFolder(Path("runs", name)), timestamp(time.time() - days_old * 86400)
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.save_plan(Manifest(order_seed=extra.get("order_seed")), layout, items)
    with folder.journal_path.open("wb") as journal, folder.grades_path.open("wb") as grades:
        for v, (variant, own) in enumerate(results.items()):
            for n, repeats in enumerate(own):
                for repeat, result in enumerate(repeats, 1):
                    status = result if isinstance(result, str) else "ok"
                    grade = Grade(layout.slot(n, v, repeat), journal.tell())
                    if status == "ok":
                        grade.grade = "pass" if result else "fail"
                    if measures is not None:
                        grade.measures = {f"m{k}": float(x) for k, x in enumerate(measures[n][repeat - 1])}
                    record = Record(
                        key=items[n].key(v, repeat),
                        status=status,
                        text="right" if result else "wrong",
                        usage=Usage(10, 5, 30, 0),
                        cost_usd=(cost or {}).get(variant, 0.01),
                        latency_ms=(latency or {}).get(variant, 1000),
                        turns=1,
                        finished_at=finished_at,
                    )
                    journal.write(files.line(record))
                    grades.write(files.line(grade) * (status != "pending"))
    return folder
