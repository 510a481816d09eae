"""The verdicts and the main table, in the terminal."""

import sys
from pathlib import Path

import rich.box
import rich.console
import rich.table

from common.reporting.document import Report

PIPED_WIDTH = 120


def print_report(report: Report, page: Path) -> None:
    console = rich.console.Console(
        markup=False,
        emoji=False,
        highlight=False,
        width=None if sys.stdout.isatty() else PIPED_WIDTH,
    )
    main = report.document.tables[0]
    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
    for index, column in enumerate(main.columns):
        is_text = index < main.text_columns
        table.add_column(
            column, justify="left" if is_text else "right", no_wrap=is_text, overflow="fold"
        )
    for row in main.rows:
        table.add_row(*row)

    console.print(f"\n{report.experiment}: {main.title}", style="bold")
    console.print(table)
    console.print(main.note, style="dim")
    console.print()
    for name, verdict in report.findings.verdicts.items():
        console.print(f"{name}: {verdict.outcome.replace('_', ' ')}. {verdict.reason}")
    console.print(report.standing)
    console.print(f"Report: {page}", soft_wrap=True)
