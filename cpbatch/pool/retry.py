"""When to try a failed call again."""

import random
from dataclasses import dataclass

from cpbatch.records import Record

OUTAGE = 330
"""By default a call is tried again until it has been failing for this many seconds."""
UNPROVEN = 22
"""A provider that has never answered gets no attempt later than this after its first failure."""

_LONGEST_DELAY = 60
_PAID_ATTEMPTS = 3


@dataclass
class Failures:
    """The failed attempts of one call, in this run."""

    count: int = 0
    paid: int = 0
    since: float = 0

    def add(self, record: Record, now: float) -> None:
        self.since = self.since if self.count else now
        self.count += 1
        self.paid += bool(record.usage and (record.usage.output_tokens or record.usage.input_tokens))

    def delay(self, record: Record, now: float, retries: int | None) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        if record.fault not in ("transient", "throttle", "unreachable"):
            return None
        # A failure that is billed each time is not an outage, and is not worth five minutes.
        spent = now - self.since > OUTAGE or self.paid >= _PAID_ATTEMPTS if retries is None else self.count > retries
        backoff = min(2.0 ** min(self.count - 1, 10), _LONGEST_DELAY) * random.uniform(0.5, 1)
        return None if spent else max(backoff, record.retry_after or 0)
