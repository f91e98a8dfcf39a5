"""A task, read and validated."""

from dataclasses import dataclass, field
from pathlib import Path

from cpbatch.checks.base import Check
from cpbatch.checks.code import Function
from cpbatch.records import Case, Item, Variant
from cpbatch.task.schema import Schema
from cpbatch.task.spec import ProviderSpec, TaskSpec


@dataclass
class Task:
    name: str
    path: Path | None
    spec: TaskSpec
    variants: list[Variant]
    repeats: int
    schema: Schema | None
    items: list[Item] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    """Where each item was read."""
    checks: list[list[Check]] = field(default_factory=list)
    """Each item's."""
    table: Path | None = None
    cases: dict[str, Case] = field(default_factory=dict)
    """By id, in a task of workspace cases."""
    providers: dict[str, ProviderSpec] = field(default_factory=dict)
    """Those that its models use."""
    judge: Variant | None = None
    measure: Function | None = None

    @property
    def models(self) -> list[Variant]:
        return [*self.variants, self.judge] if self.judge else self.variants
