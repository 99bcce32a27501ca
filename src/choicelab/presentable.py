"""What lets a result show itself. The report layer sits above the results, so it is reached only when called for."""

import os
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, ClassVar


class Presentable:
    """A result with a page: printed as text, shown in a notebook, plotted, or written as a report."""

    _page_builder: ClassVar[str]  # "module.function" in report.pages

    def _page(self) -> Any:
        return resolve_name(f"choicelab.report.pages.{self._page_builder}")(self)

    def __str__(self) -> str:
        return str(import_module("choicelab.report.terminal").as_text(self._page()))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return str(import_module("choicelab.report.html").fragment(self._page()))

    def plot(self, name: str | None = None) -> Any:
        """The main chart as a Plotly figure, or another of the report's charts by name."""
        return import_module("choicelab.report.html").figure(self._page(), name)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write `report.html` and the tables as CSV."""
        import_module("choicelab.report.html").write_report(self._page(), folder)
