"""The commands that only read a run folder. All are safe while the run goes on."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cpbatch.cli import output
from cpbatch.errors import InputError
from cpbatch.report import printable

_RUN = "A run folder, or its name under runs/."
RunName = Annotated[str, Argument(metavar="RUN", help=_RUN)]
OutputFile = Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Default: standard output.")]


def status(run: Annotated[str | None, Argument(metavar="[RUN]", help=_RUN, show_default=False)] = None) -> None:
    """Show the progress of one run, or of all."""
    from cpbatch.report.status import figures, state, tally
    from cpbatch.store.folder import RunFolder

    folders = [RunFolder.find(run)] if run else RunFolder.all()
    if not folders:
        output.say("There are no runs under runs/. Start one with `cpbatch run TASK`.")
    for folder in folders:
        progress = folder.progress()
        lines = [state(progress), tally(progress), *figures(progress)] if progress else ["run it again to count it"]
        print(printable(f"{folder.path}: " + "\n  ".join(lines)))


def show(
    run: RunName,
    item: Annotated[str | None, Argument(metavar="[ITEM]", help="An item's id.", show_default=False)] = None,
    failed: Annotated[bool, Option("--failed", help="Keep only what did not pass.")] = False,
) -> None:
    """Show prompts, answers, verdicts and reasons."""
    from cpbatch.report.show import answers
    from cpbatch.store.folder import RunFolder

    for block in answers(RunFolder.find(run), item, failed):
        output.console().print(block)
        if output.console().quiet:
            return


def export(
    run: RunName,
    format: Annotated[
        Literal["jsonl", "csv", "xlsx"] | None,
        Option(help="Default: by the extension of the output file, or jsonl.", show_default=False),
    ] = None,
    path: OutputFile = None,
) -> None:
    """Write one row per planned call."""
    from cpbatch.analysis.rows import rows
    from cpbatch.report import sheets
    from cpbatch.store import files
    from cpbatch.store.folder import RunFolder

    folder = RunFolder.find(run)
    match output.choose_format(format, path, {"": "jsonl", "jsonl": "jsonl", "csv": "csv", "xlsx": "xlsx"}, [folder]):
        case "xlsx" if not path and sys.stdout.isatty():
            raise InputError("a workbook cannot be shown in a terminal", hint="Name a file with -o.")
        case "xlsx":
            output.write(sheets.to_xlsx(folder), path)
        case "csv":
            output.write(sheets.to_csv(folder), path)
        case _:
            output.write(map(files.line, rows(folder)), path)
