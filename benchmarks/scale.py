"""Time and memory at 100,000 and 1,000,000 calls. `python -m benchmarks.scale [commands]...`"""

import random
import sys
from pathlib import Path

import msgspec

from benchmarks.bench import timed, world, write_task
from cpbatch.store import files
from cpbatch.store.folder import RunFolder
from cpbatch.store.journal import scan

WORDS = ["refund", "order", "parcel", "late", "broken", "thanks", "account", "password", "invoice", "size", "colour", "return"]


def stored_run(items, repeats, name="task", text=None, **keys):
    """A run in which one call is real, and the journal is filled with copies of its record. One call is left."""
    rng = random.Random(name)
    rows = ({"id": f"i{n}", "category": WORDS[n % 5], "text": " ".join(rng.choices(WORDS, k=30))} for n in range(items))
    write_task(rows, name, prompt="Classify this message.\n{{ text }}", repeats=repeats, **keys)
    timed("run", name, "--limit", 1, "--repeats", repeats)
    folder = RunFolder(Path("runs", name))
    _, _, model = next(scan(folder.journal_path))
    layout, plan = folder.plan()
    requests = [(item.id, request) for item in plan for request in item.requests]
    with folder.journal_path.open("wb") as file:
        for number, (repeat, (item, request)) in enumerate((r, i) for r in range(1, repeats + 1) for i in requests):
            answer = text(rng) if text else " ".join(rng.choices(WORDS, k=20))
            changes = {"key": f"{request}.{repeat}", "item": item, "repeat": repeat, "text": answer}
            changes |= {"latency_ms": rng.randrange(900, 4000), "cost_usd": round(rng.uniform(1, 2) / 1000, 6)}
            file.write(files.line(msgspec.structs.replace(model, **changes)) if number else b"")
    return layout


def commands():
    steps = {"--dry-run": ["run", "task", "--dry-run"], "resume": ["run", "task"], "status": ["status"]}
    steps["export"] = ["export", "task"]
    timings = []
    for items in (10_000, 100_000):
        with world():
            stored_run(items, 10)
            timings.append({name: timed(*arguments) for name, arguments in steps.items()})
    for name in steps:
        small, large = (timing[name] for timing in timings)
        growth = large.seconds / small.seconds
        print(f"{name}: {small.seconds:.2f} s, then {large.seconds:.2f} s ({growth:.1f}x), {large.megabytes:.0f} MB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["commands"]:
        globals()[part]()
