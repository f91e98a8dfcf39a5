"""Results go to standard output; messages and progress go to standard error."""

import logging
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cpbatch.errors import InputError
from cpbatch.report import printable

if TYPE_CHECKING:
    from rich.console import Console

    from cpbatch.store.folder import RunFolder

WIDTH_IN_A_FILE = 160


@cache
def console(stderr: bool = False) -> "Console":
    """It prints text as it is: brackets in a model's answer are not markup."""
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:  # rich's own exits with 1, in place of the run's exit code
            self.quiet = True
            discard_output()

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else WIDTH_IN_A_FILE
    return Plain(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def discard_output() -> None:
    """The reader, such as `head`, has seen enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(message: str) -> None:
    with suppress(OSError):  # a closed terminal or a full log must not end a night's run
        print(printable(message), file=sys.stderr, flush=True)


def choose_format(
    given: str | None, path: Path | None, by_extension: dict[str, str], runs: "Iterable[RunFolder]"
) -> str:
    """Refuses a file that the output must not replace, or whose name promises another format."""
    if path and any(path.resolve() in run.sources() for run in runs):
        raise InputError("this file is part of a run or of its task", path, "Choose another name.")
    extension = path.suffix[1:].lower() if path else ""
    if not given and extension not in by_extension:
        known = ", ".join(f".{name}" for name in by_extension if name)
        raise InputError(f"this command writes no .{extension} file", path, f"Use one of {known}, or pass --format.")
    return given or by_extension[extension]


def write(chunks: Iterable[bytes], path: Path | None) -> None:
    from cpbatch.store import files

    if path is None:
        try:
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            discard_output()
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # such as /dev/stdout
            with path.open("wb") as file:
                file.writelines(chunks)
        else:
            files.replace(path.resolve(), chunks)
    except OSError as error:
        raise InputError(f"cannot write this file: {error.strerror}", path) from None


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def start_logging() -> None:
    logger = logging.getLogger("cpbatch")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
