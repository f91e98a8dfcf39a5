"""Progress while a run goes on: a live view on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cpbatch.cli.output import console, say
from cpbatch.report import printable, status
from cpbatch.store.progress import Progress

_FIRST_LINE, _THEN_EVERY = 5, 60


@contextmanager
def watching() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty() or console(stderr=True).is_dumb_terminal:
        yield _log_lines()
        return

    from rich.console import Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    live = Live(console=console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)

    def draw(progress: Progress) -> None:
        top = Table.grid(padding=(0, 1))
        top.add_row(ProgressBar(progress.total, progress.done, width=24), status.tally(progress))
        waiting = [printable(status.state(progress))] if progress.state == "waiting" else []
        with suppress(OSError):  # the terminal was closed
            live.start()
            live.update(Group(top, *status.figures(progress), *waiting), refresh=True)

    try:
        yield draw
    finally:
        with suppress(OSError):
            live.stop()


def _log_lines() -> Callable[[Progress], None]:
    due = time.monotonic() + _FIRST_LINE

    def log(progress: Progress) -> None:
        nonlocal due
        if progress.state == "running" and time.monotonic() >= due:
            due = time.monotonic() + _THEN_EVERY
            say(f"{time.strftime('%H:%M:%S')} " + "; ".join([status.tally(progress), *status.figures(progress)]))

    return log
