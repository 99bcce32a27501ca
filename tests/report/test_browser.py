from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

NO_WEBGL = """
const original = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
    return kind.includes("webgl") ? null : original.call(this, kind, ...rest);
};
"""
UNDRAWN = """() => [...document.querySelectorAll("figure:not([hidden])")]
    .filter((figure) => !figure.querySelector(".point, .js-line, .hm image, .gl-container canvas"))
    .map((figure) => figure.innerText)"""


@pytest.fixture
def opened(browser, results, tmp_path):
    """Opens a result's report, and fails on any error in the console and on any request."""

    @contextmanager
    def open_report(kind, width=1280, script=""):
        results[kind].write(tmp_path)
        address, faults = (tmp_path / "report.html").as_uri(), []
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or faults.append(sent.url))
        page.add_init_script(script)
        page.goto(address)
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page
        page.close()
        assert not faults

    return open_report


@pytest.mark.parametrize("kind", ["compare", "fit", "side_by_side", "audit", "forecast", "stress"])
def test_a_report_draws_every_chart_within_a_phone(opened, kind):
    with opened(kind, width=390) as page:
        assert page.locator("figure").count() >= page.locator(".charts").count() > 0
        assert page.evaluate(UNDRAWN) == []
        for select in page.locator("select").all():
            select.select_option(index=select.locator("option").count() - 1)
        assert page.evaluate(UNDRAWN) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("main img, main b, main i, main u").count() == 0


def test_names_stay_text_in_ticks_hovers_and_downloads(opened, hostile):
    with opened("compare") as page:
        assert hostile[0] in page.locator("td").all_text_contents()
        shares = page.locator("#section-2")
        assert "<u>all</u>" in shares.locator(".legendtext").all_text_contents()
        assert any("<b>%{x}</b>" in text for text in shares.locator(".ytick").all_text_contents())
        shares.locator(".plot").evaluate(
            "plot => Plotly.Fx.hover(plot, plot.data[0].x.map((_, pointNumber) => ({curveNumber: 0, pointNumber})))"
        )
        hovered = shares.locator(".hoverlayer").text_content()
        assert all(name in hovered for name in hostile)
        with page.expect_download() as waiting:
            shares.locator("button").click()
        assert waiting.value.suggested_filename == "shares.svg"
        text = "".join(ElementTree.parse(waiting.value.path()).getroot().itertext())
        assert "Predicted less observed share" in text
        assert "<u>all</u>" in text


def test_the_3d_figures_hold_one_context_each_and_turn_flat(opened):
    with opened("replicate") as page:
        if not page.evaluate("Boolean(document.createElement('canvas').getContext('webgl'))"):
            pytest.skip("this browser has no WebGL")
        page.locator("select").first.select_option("F1")
        assert page.evaluate(UNDRAWN) == []
        assert page.locator(".gl-container canvas").count() == 4
        page.locator(".flat input:visible").first.check()
        assert page.get_by_text("F1, at a share of 90%").is_visible()
        assert page.locator(".gl-container canvas").count() == 3


def test_without_webgl_the_3d_figures_are_flat_panels(opened):
    with opened("replicate", script=NO_WEBGL) as page:
        assert page.evaluate(UNDRAWN) == []
        assert page.locator(".gl-container canvas").count() == 0
        assert page.get_by_text("Accuracy, at a share of 90%").count() == 2


def test_on_a_phone_the_3d_figures_start_flat(opened):
    with opened("replicate", width=390) as page:
        assert page.evaluate(UNDRAWN) == []
        assert page.locator(".gl-container canvas").count() == 0
