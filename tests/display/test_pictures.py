"""No label overlaps another or leaves the picture, and the panels tell the truth."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import streamsplit as ss

pytestmark = pytest.mark.filterwarnings("ignore::streamsplit.StreamsplitWarning")
RESULTS = {
    "tree": lambda rows, x, y: ss.grow_tree(rows, y),
    "numeric tree": lambda rows, x, y: ss.grow_tree(rows, x, criterion="variance"),
    "rank": lambda rows, x, y: ss.rank_features(rows, y),
    "curve": lambda rows, x, y: ss.gain_curve(rows, x, y),
    "cutoff": lambda rows, x, y: ss.find_cutoff(rows, x, y),
    "bins": lambda rows, x, y: ss.find_bins(rows, x, y),
    "check": lambda rows, x, y: ss.grow_tree(rows, y).check(rows.head(900)),
}


def labels(figure):
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        texts += [*axes.texts, axes.title, axes._left_title]
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [axis.label, *(tick.label1 for tick in ticks)] if axis.get_visible() else []
    return [text for text in texts if text.get_visible() and text.get_text().strip()]


def assert_readable(figure):
    FigureCanvasAgg(figure).draw()
    boxes = [(text.get_text(), text.get_window_extent()) for text in labels(figure)]
    frame = figure.bbox.padded(1)
    assert len(boxes) > 3
    assert [text for text, box in boxes if frame.count_contains(box.corners()) < 4] == []
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("name", ["adult.data", "bank.csv", "winequality-red.csv"])
def test_labels_on_real_data(shared, name, kind):
    options, x, y = {
        "adult.data": ({"has_header": False}, "column_1", "column_15"),
        "bank.csv": ({"separator": ";"}, "duration", "y"),
        "winequality-red.csv": ({"infer_schema_length": None}, "alcohol", "quality"),
    }[name]
    if ";" in (shared / name).read_text()[:200]:
        options["separator"] = ";"
    # polars takes a number after a space for text.
    rows = pl.read_csv((shared / name).read_bytes().replace(b", ", b","), **options)
    if name == "adult.data":
        x, y = rows.columns[0], rows.columns[-1]
    assert_readable(RESULTS[kind](rows, x, y).plot())


@pytest.mark.slow
def test_labels_of_a_scorecard(shared):
    binning = ss.bin_features(shared / "bank.csv", "y")
    assert_readable(binning.plot())
    assert_readable(binning.check(shared / "bank.csv", where="age > 45").plot())


@pytest.mark.parametrize("kind", RESULTS)
def test_drawing_on_given_axes(people, kind):
    figure = Figure()
    mine, untouched = figure.subplots(2)
    assert RESULTS[kind](people, "age", "y").plot(ax=mine) is figure
    assert (mine.has_data() or mine.texts) and not untouched.has_data()


def test_a_rare_class_is_drawn_at_its_true_rate():
    random = np.random.default_rng(0)
    x = random.normal(size=300_000)
    rows = pl.DataFrame({"x": x, "y": (x > 2.87) & (random.random(len(x)) < 0.97)})
    shares = ss.gain_curve(rows, "x", "y").plot().axes[1]
    x, height = shares.collections[0].get_paths()[0].vertices.T
    assert height.max() > 0.9 and height[x < 2.5].max() < 0.01


def test_a_negative_mean_runs_left():
    rows = {"x": [1, 2, 3, 4], "y": [-5.0, -5.0, 3.0, 3.0]}
    [axes] = ss.grow_tree(rows, "y", criterion="variance").plot().axes
    below, above = (bars[0] for bars in axes.containers[:4:2])
    assert below.get_x() == pytest.approx(above.get_x())
    assert below.get_width() / above.get_width() == pytest.approx(-5 / 3)


def test_a_leaf_shows_the_rate_of_a_rare_event():
    rows = {"x": [0] * 1_000 + [1] * 1_000, "y": [0] * 1_996 + [1] * 4}
    [axes] = ss.grow_tree(rows, "y").plot().axes
    assert "1,000 rows, 0.4% y=1" in [text.get_text().replace("0.40", "0.4") for text in axes.texts]


def test_a_cost_curve_does_not_flatten_its_optimum():
    rows = {"x": list(range(200)), "y": [int(n > 180 or n == 170) for n in range(200)]}
    assert ss.find_cutoff(rows, "x", "y", cost_fp=5).plot().axes[0].get_yscale() == "log"


@pytest.mark.slow
def test_woe_says_how_many_features_it_draws():
    x = [0] * 100 + [1] * 100
    rows = {f"x{i}": x for i in range(8)} | {"y": [0] * 90 + [1] * 100 + [0] * 10}
    assert "6 strongest of 8" in ss.bin_features(rows, "y").plot().get_suptitle()
