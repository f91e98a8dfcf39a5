"""Matching the column names in a file to the ones that a task asks for."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cpbatch.errors import InputError

RESERVED = ("id", "category", "expect", "prompt", "system", "max")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Customer Name`, `customer-name` and `customer_name` are one column."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold())


@dataclass(frozen=True)
class Columns:
    """The names that a task uses. They tell the header from a title above it, and give each column its spelling."""

    used: frozenset[str] = frozenset()

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(name): name for name in (*sorted(self.used), *RESERVED)}

    def score(self, cells: Iterable[str]) -> tuple[int, int]:
        """How much a row looks like the header."""
        names = {fold(cell) for cell in cells if len(cell) < 200}
        return sum(fold(name) in names for name in self.used), len(names & self._spellings.keys())

    def spell(self, header: Iterable[str], place: str) -> list[str]:
        names = [name if name in self.used else self._spellings.get(fold(name), name.strip()) for name in header]
        seen = set()
        for name in filter(None, names):
            if name in seen:
                raise InputError(f"two columns are named {name!r}", place)
            seen.add(name)
        return names
