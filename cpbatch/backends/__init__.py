"""The ways to get an answer. A backend makes one attempt; the pool alone retries, waits and stops."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from cpbatch.records import Call, Quota, Record


class Backend(Protocol):
    async def __call__(self, call: Call, /) -> Record:
        """A failure is a record with a fault, not an exception."""

    async def release(self) -> None:
        """Let go of idle processes and connections. More calls may follow."""


@dataclass(frozen=True)
class Supervisor:
    """The pool, as one attempt sees it: while a process or a workspace starts, the quota can run out."""

    may_send: Callable[[], bool] = lambda: True
    heard: Callable[[Quota], None] = lambda quota: None


supervisor = ContextVar("supervisor", default=Supervisor())  # noqa: B039  # it is frozen


def not_sent() -> Record:
    return Record(status="pending", error="not sent: the run had begun to wait or stop", cost_usd=0)
