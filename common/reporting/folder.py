"""Writing a report's files."""

import base64
import io
import json
from pathlib import Path

import jinja2

from common.files import FORMAT, write_bytes
from common.locks import file_lock
from common.reporting.document import Figure, Report
from common.reporting.formats import as_macros, table_files
from common.reporting.kept import keep_other_report
from common.reporting.style import STYLE


def report_files(report: Report) -> dict[str, bytes]:
    """The content of each file of the report, by its path in the report's folder."""
    texts = {
        "report.json": json.dumps({"format": FORMAT, **report.summary()}, indent=1) + "\n",
        "numbers.tex": as_macros(report.experiment, report.findings.metrics),
    }
    for table in report.document.tables:
        texts |= {f"tables/{n}": text for n, text in table_files(table, report.experiment).items()}
    files = {name: text.encode() for name, text in texts.items()}
    for figure in report.document.figures:
        files |= _render_figure(figure)
    return files | {"report.html": _render_page(report, files).encode()}


def write_report(report: Report) -> Path:
    """Render all files, then replace the folder's. Return the path of the HTML page."""
    files = report_files(report)
    with file_lock(report.folder / ".lock"):
        if report.confirmatory:
            keep_other_report(report.folder, report.summary(), files)
        for name, content in files.items():
            write_bytes(report.folder / name, content)
        for old in [*report.folder.glob("tables/*"), *report.folder.glob("figures/*")]:
            if old.is_file() and str(old.relative_to(report.folder)) not in files:
                old.unlink()
    return report.folder / "report.html"


def _render_figure(figure: Figure) -> dict[str, bytes]:
    import matplotlib.figure
    import matplotlib.style

    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(STYLE):
        canvas = matplotlib.figure.Figure(figure.size, layout="constrained")
        figure.draw(canvas)
        canvas.savefig(png, format="png", dpi=160)
        canvas.set_layout_engine("none")  # keep the layout just found
        canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {
        f"figures/{figure.name}.png": png.getvalue(),
        f"figures/{figure.name}.pdf": pdf.getvalue(),
    }


def render_template(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(template).render(**values)


def _render_page(report: Report, files: dict[str, bytes]) -> str:
    images = {
        figure.name: base64.b64encode(files[f"figures/{figure.name}.png"]).decode()
        for figure in report.document.figures
    }
    return render_template("report.html.jinja", report=report, images=images)
