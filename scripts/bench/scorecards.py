"""The IV of streamsplit's and optbinning's bins of a public data set: scorecards.py FOLDER NAME.

Both get the same limits. Their cuts are scored here, by one formula. Prints JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from optbinning import OptimalBinning

import streamsplit
from scripts.bench.public_data import PUBLIC_DATA

_FOLDS = 5


def our_bins(x, y):
    rows = pd.DataFrame({"x": x, "y": y})
    cuts = streamsplit.find_bins(rows, "x", "y", trend="monotone", min_leaf="5%", max_bins=10).cuts
    return lambda values: np.searchsorted(np.array(cuts, float), values, side="left")


def their_bins(x, y):
    binning = OptimalBinning(monotonic_trend="auto_asc_desc", min_bin_size=0.05, max_n_bins=10)
    cuts = binning.fit(x, y).splits
    return lambda values: np.searchsorted(cuts, values, side="right")


def shares(place, x, y):
    """Each class's share in each bin; the last is of the missing values."""
    bins = np.where(np.isnan(x), 10, place(x))
    counts = np.array([np.bincount(bins[y == label], minlength=11) for label in (0, 1)])
    return counts / counts.sum(axis=1, keepdims=True)


def iv(make_bins, x, y, trained, tested):
    """The WoE is that of the trained rows, so bins that only fit their noise earn nothing."""
    place = make_bins(x[trained], y[trained])
    then, now = (shares(place, x[rows], y[rows]) for rows in (trained, tested))
    both = then.all(axis=0)
    return float((now[0] - now[1])[both] @ np.log(then[0, both] / then[1, both]))


folder, name = sys.argv[1:]
target, options = PUBLIC_DATA[name]
table = pd.read_csv(Path(folder, name), **options)
y = pd.factorize(table.pop(target), sort=True)[0]
features = [table[column].to_numpy(float) for column in table.select_dtypes("number")]
fold = np.random.default_rng(0).permutation(len(y)) % _FOLDS
found = {}
for tool, make_bins in (("streamsplit", our_bins), ("optbinning", their_bins)):
    held_out = [iv(make_bins, x, y, fold != k, fold == k) for x in features for k in range(_FOLDS)]
    found[tool] = {
        "each": [iv(make_bins, x, y, fold >= 0, fold >= 0) for x in features],
        "held out": sum(held_out) / _FOLDS,
    }
print(json.dumps(found))
