"""Every kind of result through every plot, page and file."""

import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from methods.test_every_kind import KINDS, made
from pytest import approx

import harsanyi as hs

pytestmark = pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")


@pytest.fixture(scope="module", params=KINDS)
def result(request):
    return made(request.param)


def drawn(plot, result):
    return plot(result, ax=Figure().add_subplot())


def test_files_hold_the_result(result, tmp_path):
    hs.save(result, tmp_path / "result.npz")
    assert hs.load(tmp_path / "result.npz") == result
    frame, document = result.to_frame(5), json.loads(result.to_json(top=5))
    assert document.keys() == json.loads(made("dense").to_json(top=1)).keys()
    assert [row["effect"] for row in document["concepts"]] == frame["effect"].tolist()
    assert len(result.to_csv(top=5).splitlines()) == 2 + len(frame) + bool(result.remainder)
    assert ("confidence" in frame) == result.fidelity.estimated


def test_plots_and_the_graph_reach_the_prediction(result):
    graph = hs.and_or_graph(result)
    masks = np.random.default_rng(0).random((20, len(result.names))) < 0.8
    assert graph(masks) == approx(graph.summary(masks))
    summary = result if result.is_summary else hs.summarize(result, size=5)
    last = drawn(hs.plot.waterfall, summary).patches[-1]
    assert last.get_x() + last.get_width() == approx(result.prediction)
    widths = [bar.get_width() for bar in drawn(hs.plot.bars, summary).patches]
    assert widths == approx(summary.to_frame(20)["effect"].tolist())
    assert drawn(hs.plot.sparsity, result).lines[0].get_ydata()[0] == approx(
        abs(result.to_frame(1)["effect"][0])
    )


def test_the_page_has_the_results_shapley_values(result, tmp_path):
    page = hs.report(result, tmp_path / "page.html").read_text("utf-8")
    section = page.partition('id="shapley"')[2].partition("</section>")[0]
    shown = sorted(map(float, re.findall(r'effect">([^<]+)<', section)))
    assert shown == approx(sorted(hs.shapley_values(result)), abs=0.006)
