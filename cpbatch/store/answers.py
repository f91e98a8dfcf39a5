"""Joins the plan, the journal and the grades, one planned call at a time."""

import io
from array import array
from collections.abc import Iterator
from typing import Self

import msgspec

from cpbatch.records import Grade, Item, Record
from cpbatch.store.folder import RunFolder
from cpbatch.store.journal import Journal

_decode_grade = msgspec.json.Decoder(Grade).decode
_NOT_MADE = Record(status="pending")


class Answer(msgspec.Struct, gc=False):
    """All that is known of one planned call."""

    item: Item
    variant: int
    repeat: int
    record: Record
    other_attempts: list[Record]
    grade: Grade | None

    @property
    def outcome(self) -> str:
        """The verdict on a usable answer, or else the call's status."""
        verdict = self.grade.grade if self.grade else None
        return verdict if verdict and self.record.status == "ok" else self.record.status

    @property
    def reason(self) -> str:
        return self.record.error or (self.grade and self.grade.reason) or ""


class Answers:
    """A read-only view of a run folder, safe while the run goes on. Iterates once, by item, variant and repeat."""

    def __init__(self, folder: RunFolder) -> None:
        self.manifest = folder.manifest()
        self.layout, self._items = folder.plan()
        self._grades = folder.grades_path.open("rb") if folder.grades_path.exists() else io.BytesIO()
        self._grade_offsets = array("q", [-1]) * self.layout.calls
        offset = 0
        for text in self._grades:
            try:
                self._grade_offsets[_decode_grade(text).slot] = offset
            except (ValueError, IndexError):
                continue  # a torn line; its answer reads as not graded until the next run
            finally:
                offset += len(text)
        self.journal = Journal(folder.journal_path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._grades.close()
        self.journal.__exit__()

    def __iter__(self) -> Iterator[Answer]:
        journal, grade_offsets = self.journal, iter(self._grade_offsets)
        for item in self._items:
            for variant in range(len(self.layout.variants)):
                for repeat in range(1, self.layout.repeats + 1):
                    key = item.key(variant, repeat)
                    offset = journal.offset(key)
                    record = _NOT_MADE if offset is None else journal.read(offset)
                    grade = self._grade(next(grade_offsets), offset)
                    yield Answer(item, variant, repeat, record, journal.other_attempts(key), grade)

    def _grade(self, offset: int, record: int | None) -> Grade | None:
        if offset < 0:
            return None
        self._grades.seek(offset)
        grade = _decode_grade(self._grades.readline())
        return grade if grade.record == record else None
