"""Tables and verdicts in the terminal."""

import sys
from pathlib import Path

import rich.box
import rich.console
import rich.table

from common.reporting.document import Report, Table

PIPED_WIDTH = 120


def _console() -> rich.console.Console:
    width = None if sys.stdout.isatty() else PIPED_WIDTH
    return rich.console.Console(markup=False, emoji=False, highlight=False, width=width)


def print_table(experiment: str, table: Table) -> None:
    console, drawn = _console(), rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
    for index, column in enumerate(table.columns):
        is_text = index < table.text_columns
        drawn.add_column(
            column, justify="left" if is_text else "right", no_wrap=is_text, overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*row)
    console.print(f"\n{experiment}: {table.title}", style="bold")
    console.print(drawn)
    console.print(table.note, style="dim")


def print_report(report: Report, page: Path) -> None:
    print_table(report.experiment, report.document.tables[0])
    if report.recorded:
        print_table(report.experiment, report.recorded)
    console = _console()
    console.print()
    for name, verdict in report.findings.verdicts.items():
        console.print(f"{name}: {verdict.outcome.replace('_', ' ')}. {verdict.reason}")
    console.print(report.standing)
    console.print(f"Report: {page}", soft_wrap=True)
