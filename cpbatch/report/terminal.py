"""The report in a terminal."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cpbatch.analysis.summary import Summary
from cpbatch.report import REHEARSAL, printable
from cpbatch.report.document import Detail, Table, sections

_WIDEST_TEXT = 24


def print_report(summary: Summary, console: Console) -> None:
    for section in sections(summary):
        if section.title:
            console.print(Text(f"\n{section.title}", "bold"))
        for index, block in enumerate(section.blocks):
            if isinstance(block, Table):
                for part, columns in enumerate(_fitted(block, console.width)):
                    console.print(*[""] * bool(index or part), _table(block, columns))
            elif isinstance(block, Detail):
                console.print(Text("  " + printable(block.text), "dim"), soft_wrap=True)
            else:  # the terminal wraps sentences itself, so that they can be copied whole
                console.print(Text(printable(block), "yellow" if block == REHEARSAL else ""), soft_wrap=True)


def _fitted(table: Table, width: int) -> Iterator[list[int]]:
    """A table that is too wide continues below, with its labels again: a figure is never folded or cut."""
    widths = [max(map(cell_len, column)) + 2 for column in zip(table.header, *table.rows, strict=True)]
    widths = [min(own, _WIDEST_TEXT) if table.is_text(index) else own for index, own in enumerate(widths)]
    labels = [index for index in range(min(len(widths), 2)) if table.is_text(index)]
    columns = labels.copy()
    for index in range(len(labels), len(widths)):
        if columns != labels and sum(widths[column] for column in (*columns, index)) > width:
            yield columns
            columns = labels.copy()
        columns.append(index)
    yield columns


def _table(table: Table, columns: list[int]) -> RichTable:
    drawn = RichTable(
        box=box.SIMPLE_HEAD, header_style="dim", border_style="dim", show_edge=False, padding=(0, 1, 0, 0)
    )
    for index in columns:
        name, is_text = Text(printable(table.header[index])), table.is_text(index)
        drawn.add_column(name, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text)
    for row in table.rows:
        drawn.add_row(*(Text(printable(row[index])) for index in columns))
    return drawn
