"""Estimators that release ad37142 fitted and pickled, and how they are pickled now."""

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

FOLDER = FIXTURES / "ad37142/estimators"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def first_rows():
    """They were fitted on text, gaps, dates, a special value and two columns of no use."""
    rows = pl.read_csv(FOLDER.parent / "rows.csv", try_parse_dates=True).head(40)
    return rows.with_columns(
        constant=1,
        moment=pl.col("day").cast(pl.Datetime("ms")).dt.replace_time_zone("UTC"),
        name=pl.format("row {}", pl.int_range(pl.len())),
    )


def check_answers(estimator, name):
    X = first_rows().select(list(estimator.feature_names_in_))
    for method, then in EXPECTED[name]["answers"].items():
        now = getattr(estimator, method)(X)
        if method == "transform":
            np.testing.assert_allclose(now, then, rtol=0, atol=1e-14)
        else:
            assert now.tolist() == then
    last = estimator[-1] if name == "pipeline" else estimator
    model = last.binning_ if name == "encoder" else last.tree_
    still_holds(EXPECTED[name]["model"], model.to_dict(), exact=True)


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_pickle_opens_whole(name):
    check_answers(pickle.loads((FOLDER / f"{name}.pickle").read_bytes()), name)
    check_answers(joblib.load(FOLDER / f"{name}.joblib"), name)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_new_pickle_names_no_internal_module(name):
    pickled = pickle.dumps(joblib.load(FOLDER / f"{name}.joblib"))
    texts = {argument for _, argument, _ in pickletools.genops(pickled) if type(argument) is str}
    assert {text for text in texts if text.startswith("streamsplit")} == {"streamsplit.sklearn"}
    check_answers(pickle.loads(pickled), name)


@pytest.mark.slow
def test_nothing_need_be_imported_first():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[-1].tree_.target)"
    pickled = (FOLDER / "pipeline.pickle").read_bytes()
    result = subprocess.run([sys.executable, "-c", program], input=pickled, capture_output=True)
    assert result.stdout.split() == [b"target"], result.stderr
