"""Prints an evaluation's tables and findings."""

import rich.box
import rich.table
from rich.console import Console

from dcenode.training.evaluation.cells import TEXT_COLUMNS, cells, header
from dcenode.training.evaluation.summary import Summary, with_interval
from dcenode.training.progress import printable

_PIPED_WIDTH = 200


def print_summary(summary: Summary) -> None:
    width = None if Console().is_terminal else _PIPED_WIDTH
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for table in summary.tables:
        console.print(f"\n{table.title}. {table.caption}")
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, title in enumerate(header(table)):
            justify: rich.console.JustifyMethod = "left" if index < TEXT_COLUMNS else "right"
            grid.add_column(title, justify=justify, overflow="fold")
        for row in table.rows:
            grid.add_row(*cells(table, row))
        console.print(grid)
    if summary.findings:
        console.print("The paper's findings on this cohort, as paired differences in AUC:")
    else:
        console.print("Paired differences in AUC:")
    lines = [(f"{found.claim}: {found.verdict},", found.difference) for found in summary.findings]
    for text, difference in lines or [
        (f"{pair.first.title} less {pair.second.title}:", pair) for pair in summary.differences
    ]:
        console.print(f"  {text} {with_interval(difference.metrics['auc'], signed=True)}")
    for notice in summary.notices:
        console.print(printable(notice), style="bold")
