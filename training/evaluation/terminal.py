"""Prints an evaluation's tables and findings."""

from itertools import groupby

import rich.table
from rich.console import Console

from dcenode.node.config.printable import printable
from dcenode.training.evaluation.cells import cells, header, operating_cells
from dcenode.training.evaluation.summary import Summary, with_interval

_PIPED_WIDTH = 200
_SHARED = ("Method", "Validation", "n", "Slice AUC", "Slice ACC %", "Fit s")


def print_summary(summary: Summary) -> None:
    width = None if Console().is_terminal else _PIPED_WIDTH
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for table in summary.tables:
        console.print(f"\n{table.title}. {table.caption}")
        lines = [dict(zip(header(table), cells(table, row), strict=True)) for row in table.rows]
        grid = _grid(lines)
        unlimited = console.options.update_width(_PIPED_WIDTH)
        if console.measure(grid, options=unlimited).maximum <= console.width:
            console.print(grid)
        else:
            _print_narrow(console, lines)
    if summary.calibrated:
        console.print(f"\n{summary.operating_caption}")
        console.print(_grid([operating_cells(row) for row in summary.calibrated]))
    if summary.findings:
        console.print("\nThe paper's findings on this cohort, as paired differences in AUC:")
    elif summary.differences:
        console.print("\nPaired differences in AUC:")
    claims = [(f"{found.claim}: {found.verdict},", found.difference) for found in summary.findings]
    for text, difference in claims or [
        (f"{pair.first.title} less {pair.second.title}:", pair) for pair in summary.differences
    ]:
        console.print(f"  {text} {with_interval(difference.metrics['auc'], signed=True)}")
    for notice in summary.notices:
        console.print(printable(notice), style="bold")


def _grid(lines: list[dict[str, str]]) -> rich.table.Table:
    grid = rich.table.Table(box=None, pad_edge=False)
    for title in lines[0]:
        text = title in ("Method", "Combiner", "Validation")
        grid.add_column(title, justify="left" if text else "right", overflow="fold")
    for line in lines:
        grid.add_row(*line.values())
    return grid


def _print_narrow(console: Console, lines: list[dict[str, str]]) -> None:
    """What an experiment's rows have in common becomes a heading above them."""
    for heading, group in groupby(lines, _heading):
        console.print(f"\n{heading}", style="bold")
        own = [{key: text for key, text in line.items() if key not in _SHARED} for line in group]
        console.print(_grid(own))


def _heading(line: dict[str, str]) -> str:
    figures = (f"{title} {line[title]}" for title in _SHARED[2:] if line.get(title))
    return f"{line['Method']} ({line['Validation']}): {', '.join(figures)}"
