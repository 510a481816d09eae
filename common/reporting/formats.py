"""Tables as LaTeX, Markdown and CSV, and metrics as LaTeX macros. Text is escaped in each."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from common.reporting.document import Table

ABSENT = "–"
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "×": r"$\times$", "±": r"$\pm$", "–": "--"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}  # after \\ these would be its arguments
)
_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")


def latex_text(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(_LATEX))


def as_latex(table: Table, experiment: str) -> str:
    def line(entries: Sequence[str]) -> str:
        return " & ".join(map(latex_text, entries)) + r" \\"

    alignment = "l" * table.text_columns + "r" * (len(table.columns) - table.text_columns)
    label = re.sub(r"[^A-Za-z0-9]+", "-", f"{experiment}-{table.name}")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{latex_text(f'{table.title}. {table.note}')}}}",
        rf"\label{{tab:{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.columns),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_markdown(table: Table) -> str:
    def escape(entry: str) -> str:
        return re.sub(r"([\\|*`<&]|(?<!\w)_|\](?=\())", r"\\\1", entry).replace("\n", " ")

    rule = ["---" if i < table.text_columns else "--:" for i in range(len(table.columns))]
    rows = [map(escape, table.columns), rule, *(map(escape, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"**{escape(table.title)}**\n\n{body}\n\n{escape(table.note)}\n"


def as_csv(table: Table) -> str:
    def escape(entry: str) -> str:  # a spreadsheet would run these as formulas
        is_number = re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", entry)
        return f"'{entry}" if entry.startswith(tuple("=+-@\t\r")) and not is_number else entry

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        map(escape, r) for r in (table.columns, *table.rows)
    )
    return out.getvalue()


def table_files(table: Table, experiment: str) -> dict[str, str]:
    """The table in each format, by the name of its file."""
    texts = {"tex": as_latex(table, experiment), "md": as_markdown(table), "csv": as_csv(table)}
    return {f"{table.name}.{suffix}": text for suffix, text in texts.items()}


def as_macros(experiment: str, metrics: Mapping[str, float]) -> str:
    r"""`delta/proc_clone` of `opm/quick` is \OpmQuickDeltaProcClone. Digits are spelt out."""
    lines, used = [], Counter[str]()
    for name, value in metrics.items():
        words = re.findall(r"[A-Za-z]+|\d", f"{experiment} {name}", flags=re.ASCII)
        macro = "".join(_DIGITS[int(w)] if w.isdigit() else w.capitalize() for w in words)
        used[macro] += 1
        macro += "Again" * (used[macro] - 1)
        lines.append(rf"\newcommand{{\{macro}}}{{\ensuremath{{{_tex_number(value)}}}}} % {name!a}")
    return "\n".join(lines) + "\n"


def _tex_number(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    if value and abs(value) < 1e-4:
        mantissa, exponent = f"{value:.1e}".split("e")
        return rf"{mantissa}\times 10^{{{int(exponent)}}}"
    return f"{value:.4f}"


def number(value: float | None) -> str:
    return ABSENT if value is None or math.isnan(value) else f"{value:.4f}"


def p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}"


def interval(low: float, high: float) -> str:
    return f"[{low:.4f}, {high:.4f}]"
