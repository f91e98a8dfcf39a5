"""`progress.json`: a small derived file, so that `status` answers at once for a run of any size."""

import os
from typing import Literal

import psutil
from msgspec import Struct, field

from cpbatch.records import STATUSES, Record, Status, Window, supersedes
from cpbatch.store.journal import Spend


class Wait(Struct):
    start: float
    until: float
    reason: str


class Progress(Struct, kw_only=True):
    state: Literal["running", "waiting", "stopped", "finished"] = "running"
    reason: str | None = None
    counts: dict[Status, int] = field(default_factory=lambda: dict.fromkeys(STATUSES, 0))
    left: int = 0
    """Calls that this `run` command has still to make."""
    spend: Spend = field(default_factory=Spend)
    per_second: float | None = None
    cache_hit_rate: float | None = None
    windows: dict[str, Window] = {}
    finish_at: float | None = None
    forecast: str | None = None
    waiting_until: float | None = None
    waits: list[Wait] = []
    rehearsal: bool = False
    journal_size: int = 0
    pid: int = field(default_factory=os.getpid)
    pid_started: float = field(default_factory=lambda: psutil.Process().create_time())

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def done(self) -> int:
        return self.total - self.counts["pending"] - self.counts["error"]

    def count(self, record: Record) -> None:
        self.spend.add(record)
        if not record.grading and supersedes(record.status, record.previous):
            self.counts[record.previous] -= 1
            self.counts[record.status] += 1

    def runner_is_alive(self) -> bool:
        """Asking the lock instead could refuse a run that starts at the same moment."""
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.pid_started) < 5 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False
