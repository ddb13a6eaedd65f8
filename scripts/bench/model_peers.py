"""The peers of `compare` and `scorecard`: python -m scripts.bench.model_peers NAME ARGUMENT...

Libraries are imported where they are used, so each pays for its own.
"""

import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

from scripts.bench.peers import _frame

_FOLDS = 5
_CUBE = {name: name for name in ("region", "online", "children")}
_CUBE["age_band"] = "(age - 18) // 13"


def wise_pizza(path):
    """Its first segment, as SQL.

    It takes totals by categories, and is slow in their number. So it gets four of the features,
    with age in fifths, and is asked for no more segments or depth than the planted change needs.
    """
    import duckdb
    from wise_pizza import explain_changes_in_average

    keys = ", ".join(f"CAST({sql} AS VARCHAR) AS {name}" for name, sql in _CUBE.items())
    totals = "CAST(count_if(y = 'late') AS DOUBLE) AS late, CAST(count(*) AS DOUBLE) AS size"
    cube = duckdb.sql(f"SELECT period, {keys}, {totals} FROM '{path}' GROUP BY ALL").df()
    sides = (cube[cube["period"] == period] for period in (1, 2))
    with redirect_stdout(sys.stderr):
        found = explain_changes_in_average(
            *sides, list(_CUBE), "late", "size", max_segments=3, max_depth=2, solver="tree"
        )
    first = max(found.segments, key=lambda segment: abs(segment["total"]))["segment"]
    if "No unusual segments" in first:
        return json.dumps({"segments": [{"sql": "FALSE"}]})
    tests = []
    for name, cluster in first.items():
        values = re.split(";|, ", found.relevant_cluster_names.get(cluster, cluster))
        tests.append(f"CAST({_CUBE[name]} AS VARCHAR) IN {values}")
    return json.dumps({"segments": [{"sql": " AND ".join(tests)}]})


def overlap(path, segment):
    import duckdb

    from scripts.bench.data import PLANTED

    both, either = (f"count_if(({segment}) {word} ({PLANTED}))" for word in ("AND", "OR"))
    return duckdb.read_parquet(path).aggregate(f"{both} / {either}").fetchall()[0][0]


def _their_scorecard(x, y, jobs=None):
    """Under streamsplit's default limits, and on its scale."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    text = list(x.select_dtypes(exclude="number"))
    # Without these, missing values would count as neutral, whatever their event rate.
    own_woe = {"metric_missing": "empirical", "metric_special": "empirical"}
    process = BinningProcess(
        list(x),
        categorical_variables=text,
        binning_fit_params={n: {"monotonic_trend": "auto_asc_desc"} for n in x if n not in text},
        binning_transform_params=dict.fromkeys(x, own_woe),
        selection_criteria={"iv": {"min": 0.02}},
        min_bin_size=0.05,
        max_n_bins=10,
        n_jobs=jobs,
    )
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(process, LogisticRegression(), "pdo_odds", scale, rounding=True)
    return card.fit(x, y, **own_woe)


def scorecard(path):
    return len(_their_scorecard(*_frame(path), jobs=2).table())


def held_out_aucs(folder):
    """Of the whole points, by scikit-learn's formula: the mean over the same five folds."""
    import numpy as np
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    from scripts.bench.public_data import PUBLIC_DATA
    from streamsplit import fit_scorecard

    found = {}
    for name, (target, options) in PUBLIC_DATA.items():
        x = pd.read_csv(Path(folder, name), **options).drop(columns="customerID", errors="ignore")
        y = pd.factorize(x.pop(target), sort=True)[0]
        fold = np.random.default_rng(0).permutation(len(y)) % _FOLDS
        aucs = {"streamsplit": [], "optbinning": []}
        for held in (fold == k for k in range(_FOLDS)):
            ours = fit_scorecard(x[~held].assign(event=y[~held]), "event", positive=1)
            theirs = _their_scorecard(x[~held], y[~held])
            aucs["streamsplit"].append(roc_auc_score(y[held], -ours.predict(x[held])["score"]))
            aucs["optbinning"].append(roc_auc_score(y[held], -theirs.score(x[held])))
        found[name] = {tool: float(np.mean(own)) for tool, own in aucs.items()}
    return json.dumps(found)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
