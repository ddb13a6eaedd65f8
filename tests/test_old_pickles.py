"""Estimators that earlier releases fitted and pickled, and how they are pickled now."""

import json
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import polars as pl
import pytest

from tests.compatibility import FIXTURES, still_holds

PICKLES = [
    pytest.param(path.parent / name, expected, id=f"{path.parts[-3]} {name}")
    for path in sorted(FIXTURES.glob("*/estimators/expected.json"))
    for name, expected in json.loads(path.read_text()).items()
]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def first_rows(release):
    """They were fitted on text, gaps, dates, a special value and two columns of no use."""
    rows = pl.read_csv(release / "rows.csv", try_parse_dates=True).head(40)
    return rows.with_columns(
        constant=1,
        moment=pl.col("day").cast(pl.Datetime("ms")).dt.replace_time_zone("UTC"),
        name=pl.format("row {}", pl.int_range(pl.len())),
    )


def check_answers(estimator, path, expected):
    X = first_rows(path.parents[1]).select(list(estimator.feature_names_in_))
    for method, then in expected["answers"].items():
        now = getattr(estimator, method)(X)
        if method == "transform" or (method, path.name) == ("predict_proba", "scorecard"):
            # From logarithms, whose last digits vary by machine.
            np.testing.assert_allclose(now, then, rtol=0, atol=1e-14)
        else:
            assert now.tolist() == then
    last = estimator[-1] if path.name == "pipeline" else estimator
    attribute = {"encoder": "binning_", "scorecard": "scorecard_"}.get(path.name, "tree_")
    still_holds(expected["model"], getattr(last, attribute).to_dict(), exact=True)


@pytest.mark.parametrize(("path", "expected"), PICKLES)
def test_an_old_pickle_opens_whole(path, expected):
    check_answers(pickle.loads(path.with_suffix(".pickle").read_bytes()), path, expected)
    check_answers(joblib.load(path.with_suffix(".joblib")), path, expected)


@pytest.mark.parametrize(("path", "expected"), PICKLES)
def test_a_new_pickle_names_no_internal_module(path, expected):
    pickled = pickle.dumps(joblib.load(path.with_suffix(".joblib")))
    texts = {argument for _, argument, _ in pickletools.genops(pickled) if type(argument) is str}
    assert {text for text in texts if text.startswith("streamsplit")} == {"streamsplit.sklearn"}
    check_answers(pickle.loads(pickled), path, expected)


@pytest.mark.slow
def test_nothing_need_be_imported_first():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[-1].tree_.target)"
    pickled = (FIXTURES / "ad37142/estimators/pipeline.pickle").read_bytes()
    result = subprocess.run([sys.executable, "-c", program], input=pickled, capture_output=True)
    assert result.stdout.split() == [b"target"], result.stderr
