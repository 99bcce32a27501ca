"""A page as one offline HTML file, as a fragment for a notebook, and as Plotly figures."""

import base64
import hashlib
import json
import platform
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from choicelab import __version__
from choicelab.frame import spreadsheet_safe
from choicelab.messages import InputError, say, suggestion
from choicelab.output import (
    REPORT,
    PathLike,
    check_report_directory,
    expand_path,
    list_report_tables,
    replace_atomically,
)
from choicelab.report.page import Chart, Page
from choicelab.report.style import titled

_LIBRARIES = ("numpy", "scipy", "numba", "polars", "scikit-learn", "lightgbm")


@cache
def _templates() -> Environment:
    loader = PackageLoader("choicelab.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def fragment(page: Page) -> str:
    """The answer and the main tables, with no script and with styles that touch nothing else."""
    return _templates().get_template("fragment.html").render(page=page)


def figure(page: Page, name: str | None = None) -> Any:
    """The first chart, or the one of that name."""
    from plotly.graph_objects import Figure

    names = []
    for _, charts in page.evidence():
        for chart in charts:
            if name in (None, chart.name):
                look = chart.figure["layout"] | titled(chart) | {"template": "none"}
                return Figure(chart.figure["data"], look)
            names.append(chart.name)
    raise InputError(f'there is no chart "{name}". {suggestion(name, names)}' if name else "this result has no chart.")


def document(page: Page, tables: Sequence[str] = ()) -> str:
    """`tables` are the names of the CSV files that go with it."""
    evidence = [(section, _views(charts)) for section, charts in page.evidence()]
    scripts = []
    if any(views for _, views in evidence):
        sources = (files("plotly") / "package_data" / "plotly.min.js", files(__package__) / "templates" / "report.js")
        scripts = [source.read_text("utf-8") for source in sources]
    digests = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    versions = [f"choicelab {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    charts = json.dumps([list(views.values()) for _, views in evidence], separators=(",", ":"), allow_nan=False)
    return (
        _templates()
        .get_template("report.html")
        .render(
            page=page,
            evidence=evidence,
            facts={**page.facts(), "Report made with": ", ".join(versions)},
            tables=tables,
            charts=charts.replace("<", "\\u003c"),  # so that no name can end the script element
            scripts=scripts,
            allowed=" ".join(f"'sha256-{digest}'" for digest in digests) or "'none'",
        )
    )


def _views(charts: Sequence[Chart]) -> dict[str, list[dict[str, Any]]]:
    def plain(chart: Chart) -> dict[str, Any]:
        names = {"name": chart.name, "title": chart.title, "alone": titled(chart)}
        return names | chart.figure | {"flat": list(map(plain, chart.flat))}

    views: dict[str, list[dict[str, Any]]] = {}
    for chart in charts:
        views.setdefault(chart.view, []).append(plain(chart))
    return views


def write_report(page: Page, directory: PathLike) -> None:
    """Write the report and its CSV files, all or none. Of other files, remove only those that the last report lists."""
    check_report_directory(directory, is_sweep=page.sweep)
    report_path = expand_path(directory) / REPORT
    previous_names = list_report_tables(report_path) or []
    tables = {}
    for table_name, table in page.tables().items():
        if not len(table):
            continue
        file_name = f"{table_name}.csv"
        while file_name not in previous_names and report_path.with_name(file_name).exists():
            file_name = f"choicelab-{file_name}"
        if file_name != f"{table_name}.csv":
            user_file = report_path.with_name(f"{table_name}.csv")
            say(f"{user_file} is not from a report and is kept. The table is in {file_name}.")
        tables[file_name] = table
    with ExitStack() as files_to_replace:
        for file_name, table in tables.items():
            temporary = files_to_replace.enter_context(replace_atomically(report_path.with_name(file_name)))
            temporary.write_bytes(spreadsheet_safe(table).write_csv().encode())
        temporary = files_to_replace.enter_context(replace_atomically(report_path))
        temporary.write_bytes(document(page, list(tables)).encode())
    for file_name in set(previous_names) - set(tables):
        report_path.with_name(file_name).unlink(missing_ok=True)
