"""Mistakes that the user can fix. Each says where, what, and what to do."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of every error that cpbatch raises on purpose."""

    def __init__(self, problem: str, place: object = None, hint: str | None = None) -> None:
        super().__init__(problem, place, hint)
        self.problem = problem
        self.place = None if place is None else str(place)
        self.hint = hint

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return where + self.problem + (f"\n{self.hint}" if self.hint else "")


class InputError(Error):
    """A task, a table or an option is wrong."""


class SetupError(Error):
    """The machine is not ready: no CLI, a CLI that leaks, a missing extra."""


class RunFolderError(Error):
    """A run folder is missing, in use, unwritable or another task's."""


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        hint = f'Install cpbatch again with [{name}] after its path; in a clone: pip install ".[{name}]"'
        raise SetupError(f"this needs the extra `{name}`: {error.name} is not installed", hint=hint) from None


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a name that is not among the known ones."""
    names = list(known)
    if near := difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.75):
        return f"Did you mean {near[0]!r}?"
    return "Known: " + (", ".join(names[:20]) or "none") + (", ..." if len(names) > 20 else ".")
