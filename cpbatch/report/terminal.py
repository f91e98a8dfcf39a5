"""The report in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cpbatch.analysis.summary import Summary
from cpbatch.report import REHEARSAL, printable
from cpbatch.report.document import Detail, Table, sections


def print_report(summary: Summary, console: Console) -> None:
    for section in sections(summary):
        if section.title:
            console.print(Text(f"\n{section.title}", "bold"))
        for index, block in enumerate(section.blocks):
            if isinstance(block, Table):
                console.print(*[""] * bool(index), _table(block))
            elif isinstance(block, Detail):
                console.print(Text("  " + printable(block.text), "dim"), soft_wrap=True)
            else:  # the terminal wraps sentences itself, so that they can be copied whole
                console.print(Text(printable(block), "yellow" if block == REHEARSAL else ""), soft_wrap=True)


def _table(table: Table) -> RichTable:
    drawn = RichTable(
        box=box.SIMPLE_HEAD, header_style="dim", border_style="dim", show_edge=False, padding=(0, 1, 0, 0)
    )
    for index, name in enumerate(table.header):
        # In a narrow terminal a cell folds; an ellipsis could turn 1,234 into 1,2.
        drawn.add_column(Text(printable(name)), justify="left" if table.is_text(index) else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    return drawn
