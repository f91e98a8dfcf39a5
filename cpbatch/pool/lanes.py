"""The queues that the pool draws from, and the gates in front of them."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from cpbatch.backends import Backend
from cpbatch.pool.quota import Hold
from cpbatch.pool.retry import Failures
from cpbatch.records import CLAUDE, Call, Record

StopKind = Literal[
    "interrupted", "decided", "disk", "limit", "budget", "deadline", "failures", "login", "model", "account"
]


@dataclass(frozen=True)
class Stop:
    kind: StopKind
    reason: str
    provider: str | None = None
    """Set where only one provider, or one of its models, has stopped."""


@dataclass(eq=False)
class Job:
    """A call to make, however many attempts it takes."""

    order: int
    call: Callable[[], Call]
    store: Callable[[Record], None]
    """Gets every attempt."""
    settle: Callable[[], Awaitable[None]]
    """Follows the last."""
    failures: Failures = field(default_factory=Failures)
    not_before: float = 0
    answers_seen: int = 0


@dataclass
class Gate:
    """Shut until a time, then open for one call at a time until one is answered. It starts in that second state."""

    hold: Hold = field(default_factory=lambda: Hold(0, ""))
    probing: bool = True
    flying: int = 0
    limited_since: float | None = None
    """When calls began to be turned away by a limit."""

    def is_open(self, now: float) -> bool:
        return now >= self.hold.until and not (self.probing and self.flying)

    def shut(self, hold: Hold, limited_at: float | None) -> None:
        self.limited_since = self.limited_since or limited_at
        self.hold = max(self.hold, hold, key=lambda hold: hold.until)
        self.probing = True

    def answered(self, started: float) -> None:
        self.limited_since = None
        if started >= self.hold.until:  # a call from before the hold says nothing about now
            self.probing = False


@dataclass(eq=False)
class Provider:
    """One account at one service. Providers share nothing but the budget, so one that is down stops no other."""

    name: str
    backend: Backend
    jobs: int
    min_interval: float = 0
    max_failures: int | None = None
    gate: Gate = field(default_factory=Gate)
    lanes: list["Lane"] = field(default_factory=list)
    stop: Stop | None = None
    next_start: float = 0
    throttled_to: float = float("inf")
    answers: int = 0
    failures_in_a_row: int = 0
    login_failed_at: float | None = None
    first_failure: tuple[float, str] | None = None

    def halt(self, kind: StopKind, cause: str) -> None:
        skipped = "" if self.name == CLAUDE else f"{self.name} is skipped: "
        self.stop = Stop(kind, skipped + cause, self.name)

    def has_room(self, now: float) -> bool:
        room = self.gate.flying + 1 <= min(self.jobs, self.throttled_to)
        return room and not self.stop and now >= self.next_start and self.gate.is_open(now)

    def has_seat(self, now: float) -> bool:
        """A call that backs off keeps its seat, so that an outage does not use up an attempt of every call."""
        running = [lane for lane in self.lanes if not lane.stop and lane.gate.hold.until <= now]
        return self.gate.flying + sum(len(lane.backing_off) for lane in running) < self.jobs


@dataclass(eq=False)
class Lane:
    """The calls of one variant. Its first goes alone, which warms the prompt cache for the rest."""

    provider: Provider
    model: str
    source: Iterator[Job] = field(default_factory=lambda: iter(()))
    gate: Gate = field(default_factory=Gate)
    queue: deque[Job] = field(default_factory=deque)
    backing_off: list[Job] = field(default_factory=list)
    stop: Stop | None = None

    def __post_init__(self) -> None:
        self.provider.lanes.append(self)

    @property
    def hold(self) -> Hold:
        return max(self.gate.hold, self.provider.gate.hold, key=lambda hold: hold.until)

    def has_untried(self) -> bool:
        if not self.queue and (job := next(self.source, None)):
            self.queue.append(job)
        return bool(self.queue)

    def has_work(self) -> bool:
        return bool(self.backing_off) or self.has_untried()

    def ready(self, now: float) -> Job | None:
        if self.stop or not self.gate.is_open(now) or not self.provider.has_room(now):
            return None
        due = next((job for job in self.backing_off if job.not_before <= now), None)
        return due or (self.queue[0] if self.provider.has_seat(now) and self.has_untried() else None)

    def take(self, job: Job) -> None:
        (self.backing_off if job in self.backing_off else self.queue).remove(job)

    def shut(self, hold: Hold, limited_at: float | None = None) -> None:
        same_model = [lane.gate for lane in self.provider.lanes if lane.model == self.model]
        for gate in same_model if hold.model_only else [self.provider.gate]:
            gate.shut(hold, limited_at)
