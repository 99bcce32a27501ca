import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from rich.console import Console
from sklearn.base import BaseEstimator, ClassifierMixin

import choicelab as cl
from choicelab.output import JOURNAL
from choicelab.report import html, terminal
from choicelab.report.page import Listing, Page, Section
from choicelab.report.pages import comparison
from choicelab.report.pages.method import validation_facts
from choicelab.report.style import palette, wrapped

KINDS = ["compare", "fit", "side_by_side", "audit", "forecast", "stress", "replicate"]


def charts_of(result):
    return [chart for _, charts in result._page().evidence() for chart in charts]


@pytest.mark.parametrize("kind", KINDS)
def test_a_notebook_gets_light_tables_and_a_figure(results, kind):
    fragment = results[kind]._repr_html_()
    assert "<table>" in fragment
    assert len(fragment) < 20_000
    assert not any(tag in fragment for tag in ("<script", "<img", "<u>", "<i>"))
    rules = fragment.partition("<style>")[2].partition("</style>")[0].strip().splitlines()
    assert all(rule.startswith(".choicelab ") for rule in rules)
    assert results[kind].plot().data


@pytest.mark.parametrize("kind", KINDS)
def test_every_chart_is_valid_and_has_its_own_name(results, kind):
    from plotly.graph_objects import Figure

    charts = charts_of(results[kind])
    assert len({chart.name for chart in charts}) == len(charts)
    for chart in {chart.name.partition("_")[0]: chart for chart in charts}.values():
        assert Figure(chart.figure).data


def test_the_main_chart_of_a_comparison_has_the_gaps_and_their_intervals(results):
    result = results["compare"]
    for trace, row in zip(result.plot().data, result.models.to_dicts(), strict=True):
        assert trace.x[0] == pytest.approx(row["gap"], abs=1e-4)
        assert trace.x[0] + trace.error_x.array[0] == pytest.approx(row["gap_high"], abs=1e-4)
    with pytest.raises(cl.InputError, match='Did you mean "calibration"'):
        result.plot("calibraton")


def test_a_figure_of_the_paper_has_the_means_of_its_cells(results):
    result = results["replicate"]
    assert {chart.name.split("_")[1] for chart in charts_of(result)} == set("23456789")
    cells = result.cells.filter(model="logit", discrete=True, share=0.5).sort("variables")
    (line,) = (trace for trace in result.plot("figure_4_f1").data if trace.name == "logit" and not trace.fill)
    assert line.y == pytest.approx(cells["f1"].to_list(), abs=1e-4)


@pytest.mark.parametrize("kind", ["compare", "stress"])
def test_a_model_keeps_its_colour(results, kind):
    traces = [trace for chart in charts_of(results[kind]) for trace in chart.figure["data"]]
    assert len({trace["marker"]["color"] for trace in traces if trace.get("name") == "cost only"}) == 1


def test_fourteen_models_differ_in_line_and_in_marker():
    styles = palette(map(str, range(14))).values()
    assert len({(style.colour, style.dash) for style in styles}) == 14
    assert len({(style.colour, style.symbol) for style in styles}) == 14


def test_a_long_name_keeps_its_end():
    assert wrapped("the district with a very long name and the number 17").endswith("number 17")


@pytest.mark.parametrize("kind", KINDS)
def test_a_terminal_fits_80_columns_and_builds_no_chart(results, kind):
    def refuse():
        raise AssertionError("built for the terminal")

    page = results[kind]._page()
    page = replace(page, more=refuse, facts=refuse, sections=[replace(each, charts=refuse) for each in page.sections])
    terminal.show(page, Console(file=(buffer := io.StringIO()), width=80))
    assert page.answer[0].split()[0] in buffer.getvalue()
    assert max(map(len, buffer.getvalue().splitlines())) <= 80


def test_tables_convert(results):
    models = results["compare"].models
    assert type(models.to_polars()) is pl.DataFrame
    assert models.to_pandas()["name"].tolist() == models["name"].to_list()
    assert models.to_pandas()["cross_entropy"].dtype == float


def test_a_report_allows_no_network_and_says_how_it_was_made(results):
    head, _, body = html.document(results["compare"]._page()).partition("<body")
    assert "default-src 'none'" in head
    assert "unsafe-eval" not in head
    assert "<dt>Seed</dt><dd>0</dd>" in body
    assert f"choicelab {cl.__version__}" in body


def test_formulas_stay_text_in_csv(results, tmp_path):
    results["compare"].write(tmp_path)
    assert "'=1+1" in pl.read_csv(tmp_path / "shares.csv")["alternative"]


def test_a_new_report_removes_the_old_tables_and_no_other_file(results, tmp_path):
    for name in ("mine.csv", "shares.csv"):
        (tmp_path / name).write_text("mine")
    results["compare"].write(tmp_path)
    assert (tmp_path / "choicelab-shares.csv").exists()
    results["fit"].write(tmp_path)
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"report.html", "parameters.csv", "statistics.csv", "value_of.csv", "mine.csv", "shares.csv"}
    assert (tmp_path / "shares.csv").read_text() == "mine"


def test_only_a_sweep_may_write_to_the_folder_of_a_sweep(results, tmp_path):
    (tmp_path / JOURNAL).touch()
    with pytest.raises(cl.InputError, match="results of a sweep"):
        results["fit"].write(tmp_path)
    results["stress"].write(tmp_path)
    assert len(pl.read_csv(tmp_path / "cells.csv")) == len(results["stress"].cells)


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        raise RuntimeError("out of order")

    def predict_proba(self, X):
        raise AssertionError


@pytest.fixture(scope="module")
def plain():
    x = np.random.default_rng(0).normal(size=(3, 120))
    return cl.Choices({"a": x[0], "b": x[1], "y": (x[0] + x[2] > 0) * 1}, choice="y")


def test_a_failed_model_is_reported_and_not_drawn(plain):
    models = {"logit": cl.Logit(), "broken": Broken()}
    comparison = cl.compare(plain, models, folds=2)
    assert [trace.name for trace in comparison.plot().data] == ["logit"]
    for result in (comparison, cl.stress(plain, models, folds=2, repeats=1)):
        assert "out of order" in html.document(result._page())


def test_a_fit_without_parameters_has_a_report_without_scripts(plain):
    fit = cl.Tree().fit(plain)
    assert "<script" not in html.document(fit._page())
    with pytest.raises(cl.InputError, match="no chart"):
        fit.plot()
    assert len(cl.side_by_side({"tree": fit, "ridge": cl.Ridge(penalty=1).fit(plain)}).plot().data) == 2


def test_tables_say_which_fit_is_in_money():
    choices = cl.Study.read("example:travelmode").choices()
    plain = cl.Logit("asc[air, train, bus] + b_cost * gcost + b_wait * wait")
    money = plain.replace(random={"b_wait": "normal"}, wtp="b_cost", draws=32).fit(choices)
    table = cl.side_by_side({"plain": plain.fit(choices), "money": money})
    assert "space: every coefficient but b_cost is in money" in " ".join(str(money).split())
    for text in (" ".join(str(table).split()), table.to_markdown(), table.to_latex()):
        assert "money is in willingness-to-pay space" in text
        assert "plain is in" not in text


def test_the_method_names_a_blends_members_and_writes_codes_as_given():
    study = cl.Study.read("example:travelmode").with_data(missing_codes={"income": [-99]})
    choices, tree = study.choices(), cl.Tree()
    recipes = {"tree": tree, "blend": cl.Blend(models={"tree": tree, "small": cl.Tree(depth=2)})}
    facts = validation_facts(choices, recipes, study.validation.splits(choices, 0, 2), 0)
    assert facts["Model blend"] == "blend; models: tree, small (tree; depth: 2)"
    assert facts["Codes for missing"] == "income: -99"


def test_a_tight_table_closes_its_gaps_before_it_breaks_a_name():
    row = ["b_crowding[high]", *["-0.12345"] * 7]
    section = Section("Parameters", "", Listing(("Parameter", *"abcdefg"), [row]), brief=True)
    terminal.show(Page("Fit", "", (), (section,)), Console(file=(buffer := io.StringIO()), width=80))
    assert " ".join(row) in buffer.getvalue()


def test_the_best_choice_model_is_drawn_beside_three_recommendations():
    verdict = SimpleNamespace(best="blend", for_prediction="ridge", for_policy="hybrid")
    names = ["blend", "forest", "ridge", "hybrid", "logit"]
    result = SimpleNamespace(verdict=verdict, coefficients=pl.DataFrame({"model": ["logit"]}), predictions=names)
    assert list(comparison._styles(result, 3)) == ["blend", "ridge", "hybrid", "logit"]
