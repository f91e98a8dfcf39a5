"""What every check is given, and what it gives back."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from cpbatch.records import Call, Record


class Subject(Struct, gc=False):
    record: Record
    answer: Any
    """The structured output where there is a schema, else the text."""
    row: dict[str, Any]
    ask: Callable[[Call], Record]
    """The stored result of a call that grading needs. Raises Broken while there is none."""

    @property
    def text(self) -> str:
        return self.record.text or ""


class Verdict(Struct, gc=False):
    passed: bool | None
    """None if the check does not apply."""
    reason: str | None = None


PASS = Verdict(True)


class Broken(Exception):
    """The check could not do its job, which says nothing about the answer."""


class Check(Struct, gc=False):
    """Its fields are its keys in a task file. `__post_init__` raises ValueError for a value that cannot work."""

    value: Any

    def __call__(self, subject: Subject) -> Verdict:
        raise NotImplementedError


def brief(text: str, length: int = 80) -> str:
    return repr(text if len(text) <= length else text[:length] + "...")
