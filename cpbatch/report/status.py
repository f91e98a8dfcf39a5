"""A run's progress in words, for the live view, the log and `status`."""

import time

from cpbatch.pool.quota import window_name
from cpbatch.store.progress import Progress
from cpbatch.units import clock, duration, money


def state(progress: Progress) -> str:
    if progress.state == "waiting" and progress.waiting_until:
        return f"waiting until {clock(progress.waiting_until)}: {progress.reason}"
    if progress.state == "stopped":
        return f"stopped: {progress.reason}"
    return progress.state


def tally(progress: Progress) -> str:
    parts = [f"{progress.done:,}/{progress.total:,} done", f"{progress.total - progress.done:,} left"]
    parts += [f"{number:,} {status}" for status, number in progress.counts.items() if number and status != "pending"]
    return ", ".join(parts + ["rehearsal"] * progress.rehearsal)


def figures(progress: Progress) -> list[str]:
    """A line of pace and cost, then lines for the plan and the forecast where they are known."""
    now, active, spend = time.time(), progress.state in ("running", "waiting"), progress.spend
    pace = []
    if active and (rate := progress.per_second):
        pace.append(f"{rate:.1f} calls/s" if rate >= 1 else f"{rate * 60:.1f} calls/min")
    if active and progress.finish_at:
        pace.append(f"{duration(max(progress.finish_at - now, 0))} to go")
    at_least = "at least " if spend.unknown else ""
    pace.append("cost unknown" if spend.usd is None else f"{at_least}{money(spend.usd)} at list prices")
    if progress.cache_hit_rate is not None:
        pace.append(f"cache hits {progress.cache_hit_rate:.0%}")
    windows = [
        f"{window_name(name)} {window.used:.0%} (resets {clock(window.resets_at)})"
        for name, window in progress.windows.items()
        if window.resets_at and window.resets_at > now
    ]
    lines = [", ".join(pace)]
    lines += ["plan: " + ", ".join(windows)] if windows else []
    return lines + ([f"forecast: {progress.forecast}"] if active and progress.forecast else [])
