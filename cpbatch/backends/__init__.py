"""The ways to get an answer. A backend makes one attempt; the pool alone retries, waits and stops."""

from typing import Protocol

from cpbatch.records import Call, Record


class Backend(Protocol):
    async def __call__(self, call: Call, /) -> Record:
        """A failure is a record with a fault, not an exception."""

    async def release(self) -> None:
        """Let go of idle processes and connections. More calls may follow."""
