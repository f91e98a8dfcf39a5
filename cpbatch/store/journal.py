"""`results.jsonl`: every attempt, appended by one writer. All other results are derived from it."""

import io
import logging
import os
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from cpbatch.records import STATUSES, UNANSWERED, Record, Status, supersedes
from cpbatch.store.files import line

log = logging.getLogger(__name__)
_decode = msgspec.json.Decoder(Record).decode
_CODES = {status: code for code, status in enumerate(STATUSES)}


def scan(path: Path, start: int = 0) -> Iterator[tuple[int, int, Record | None]]:
    """Each line's start, end and record, or None if it is damaged. A torn last line is left out."""
    with _open(path) as file:
        file.seek(start)
        for text in file:
            end = start + len(text)
            try:
                record = _decode(text)
            except ValueError:
                if not text.endswith(b"\n"):
                    return
                record = None
            if record or text.strip():
                yield start, end, record
            start = end


def _open(path: Path) -> BinaryIO:
    return path.open("rb") if path.exists() else io.BytesIO()


class Spend(msgspec.Struct, gc=False):
    """A sum of costs that keeps count of the ones it does not know."""

    known_usd: float = 0.0
    paid: int = 0
    unknown: int = 0
    cut_off: int = 0
    """Of the unknown, those that gave no answer. The others are of a model with no price."""

    def add(self, record: Record) -> None:
        if (cost := record.cost_usd) is None:
            self.unknown += 1
            self.cut_off += record.status in UNANSWERED
        elif cost:
            self.known_usd += cost
            self.paid += 1

    @property
    def mean(self) -> float:
        return self.known_usd / self.paid if self.paid else 0.0

    @property
    def usd(self) -> float | None:
        return None if self.unknown and not self.known_usd else round(self.known_usd, 10)


class Journal:
    """An index of the attempt that counts for each call. Records stay on disk, so a million calls fit in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self.spend = Spend()
        self.grading_spend = Spend()
        self.answers = 0
        """How many calls have one, grading calls aside."""
        self.damaged = 0
        self._last_with_quota: deque[Record] = deque(maxlen=256)  # replies overtake each other, so not just one
        self._last_in_overage: dict[str | None, Record] = {}  # by model
        self._latest: dict[str, int] = {}  # the offset and the status, packed into one number
        self._others: dict[str, list[int]] = {}
        self._writer: io.FileIO | None = None
        self._synced = 0
        self._reading = threading.Lock()
        first_damage = 0
        for start, self.size, record in scan(path):
            if record:
                self._index(start, record)
            else:
                first_damage = first_damage if self.damaged else start
                self.damaged += 1
        self._reader = _open(path)
        if self.damaged:
            log.warning(
                f"{path}: skipped {self.damaged} damaged line(s), the first at line {self._line_at(first_damage)}; "
                "those calls count as not made"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        if self._writer:
            with self._writer:
                self.sync()

    def status(self, key: str) -> Status:
        packed = self._latest.get(key)
        return "pending" if packed is None else STATUSES[packed & 7]

    def offset(self, key: str) -> int | None:
        packed = self._latest.get(key)
        return None if packed is None else packed >> 3

    def read(self, offset: int) -> Record:
        with self._reading:  # checks read on a thread of their own
            self._reader.seek(offset)
            return _decode(self._reader.readline())

    def record(self, key: str) -> Record | None:
        offset = self.offset(key)
        return None if offset is None else self.read(offset)

    def other_attempts(self, key: str) -> list[Record]:
        """The attempts at a call that do not count as its result. They may still have cost something."""
        return [self.read(offset) for offset in self._others.get(key, ())]

    def last_words_on_quota(self) -> list[Record]:
        return [*self._last_in_overage.values(), *self._last_with_quota]

    def open_for_writing(self) -> None:
        """Cut off a torn tail, and end the last line. The caller holds the run folder's lock."""
        self._writer = self.path.open("a+b", buffering=0)
        self._writer.truncate(self.size)
        self._writer.seek(max(self.size - 1, 0))
        if self._writer.read(1) not in (b"", b"\n"):
            self._write(b"\n")
        self._reader.close()
        self._reader = _open(self.path)

    def append(self, record: Record) -> None:
        """Hand the line to the operating system, and only then count it."""
        record.previous = self.status(record.key)
        start = self.size
        self._write(line(record))
        self._index(start, record)

    def sync(self) -> None:
        if self._writer and self._synced != (size := self.size):
            os.fsync(self._writer.fileno())
            self._synced = size

    def _write(self, data: bytes) -> None:
        assert self._writer
        try:
            written = 0
            while written < len(data):
                written += self._writer.write(data[written:])
        except OSError:
            self._writer.truncate(self.size)  # half a line would damage the next one
            raise
        self.size += len(data)

    def _index(self, start: int, record: Record) -> None:
        self.spend.add(record)
        if record.grading:
            self.grading_spend.add(record)
        if record.quota:
            self._last_with_quota.append(record)
            if record.quota.overage:
                self._last_in_overage[record.model] = record
        old = self._latest.get(record.key)
        before = "pending" if old is None else STATUSES[old & 7]
        self.answers += before in UNANSWERED and record.status not in UNANSWERED and not record.grading
        if supersedes(record.status, before):
            self._latest[record.key] = start << 3 | _CODES[record.status]
            if old is None:
                return
            start = old >> 3
        self._others.setdefault(record.key, []).append(start)

    def _line_at(self, offset: int) -> int:
        self._reader.seek(0)
        number = 1
        while self._reader.tell() < offset:
            self._reader.readline()
            number += 1
        return number
