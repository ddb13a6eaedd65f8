import itertools
import json
from fractions import Fraction

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import streamsplit as ss
from tests import oracle

LIMITS = {"min_precision": 0.75, "min_recall": 0.5, "min_specificity": 0.8, "max_flagged": "40%"}
MIXES = [dict(mix) for size in range(5) for mix in itertools.combinations(LIMITS.items(), size)]
AIMS = [{"maximize": name} for name in ("youden", "f1", "accuracy", "precision", "recall")]
AIMS += [
    {"maximize": "f1", "beta": 2},
    {"cost_fp": 2, "cost_fn": 3},
    {"cost_fn": "amount"},
    {"cost_fp": "amount", "cost_fn": "amount"},
]


def groups():
    """Small tables with ties and gaps. One has only events, one has none, and one has no x."""
    random, tables = np.random.default_rng(0), []
    for number in range(12):
        x = random.integers(0, 14, 20)
        y = [
            x + random.normal(0, 3, 20) > 7,
            x + random.normal(0, 2, 20) < 6,
            random.random(20) < 0.5,
        ][number % 3]
        y = {9: y | True, 10: y & False}.get(number, y)
        x = pa.array(x, mask=random.random(20) < (2 if number == 11 else 0.1))
        amount, w = random.choice([0, 0.5, 2.25, 8], 20), random.choice([0, 0.5, 1, 3], 20)
        tables.append(
            pa.table({"x": x, "y": y.astype(int), "w": w, "amount": amount, "g": [number] * 20})
        )
    return tables


GROUPS = groups()
CASES = [(a, m) for a in AIMS for m in MIXES]


def by_brute_force(table, direction, aim, mix, weighted, missing):
    rows = []
    for row in table.to_pylist():
        cost = aim.get("cost_fn" if row["y"] else "cost_fp", 1)
        rows.append(
            (
                row["x"],
                bool(row["y"]),
                Fraction(row["w"] if weighted else 1),
                Fraction(row.get(cost, cost)),
            )
        )
    limits = {
        name[4:]: Fraction(str(value)) for name, value in mix.items() if name != "max_flagged"
    }
    if "max_flagged" in mix:
        limits["flagged"] = -Fraction(2, 5) * sum(row[2] for row in rows)
    rows = [row for row in rows if row[0] is not None or missing == "best"]
    return oracle.best_cutoff(
        rows, direction, aim.get("maximize", "cost"), limits, aim.get("beta", 1)
    )


@pytest.mark.parametrize("strategy", ["prune", "full"])
@pytest.mark.many_queries
@pytest.mark.slow
def test_every_objective_and_mix_of_limits(backend, tiny_budget, strategy):
    loaded, random = backend.load(pa.concat_tables(GROUPS)), np.random.default_rng(len(strategy))
    # Each local engine takes a third of the cases. A server's query is slow, and it takes fewer.
    steps = {"duckdb": 3, "polars": 3, "sqlite": 3, "postgres": 11, "spark": 47}
    steps |= {"mysql": 11, "clickhouse": 11, "trino": 47}
    for aim, mix in CASES[list(steps).index(backend.name) :: steps[backend.name]]:
        direction, missing = (
            str(random.choice(["above", "below"])),
            str(random.choice(["best", "drop"])),
        )
        weight = "w" if random.random() < 0.5 else None
        options = {
            "direction": direction,
            "missing": missing,
            "weight": weight,
            "strategy": strategy,
        }
        found = loaded.call(ss.find_cutoffs, "x", "y", by="g", resamples=0, **options, **aim, **mix)
        for cut, table in zip(found, GROUPS, strict=True):
            expected = by_brute_force(table, direction, aim, mix, weight, missing)
            assert bool(cut) == bool(expected) != bool(cut.reason), (aim, mix, options, cut.group)
            if expected:
                assert (cut.kind, cut.lower, cut.upper, cut.tp, cut.fp) == expected[:-1], (
                    aim,
                    mix,
                    options,
                    cut.group,
                )
                assert cut.value == pytest.approx(
                    abs(expected[-1]) if "maximize" not in aim else expected[-1]
                )
        if any(found):
            assert loaded.rows(found.to_sql(), weight or "1") == sum(cut.flagged for cut in found)


def test_a_limit_that_is_met_exactly_is_met(engine):
    data = {"x": [1] * 5 + [2] * 10, "y": [0] * 6 + [1] * 9, "w": [0.1] * 14 + [0.1 + 0]}
    for weight in (None, "w"):
        cut = ss.find_cutoff(data, "x", "y", min_precision=0.9, weight=weight, engine=engine)
        assert (cut.threshold, cut.objective, cut.value, cut.precision) == (
            1.5,
            "recall",
            1,
            pytest.approx(0.9),
        )
    none = ss.find_cutoff(data, "x", "y", min_precision=0.91, engine=engine)
    assert (bool(none), none.kind, none.sql, none.to_sql()) == (False, "none", None, "")
    assert "the best precision is 90.0% (10 flagged)" in none.reason


def test_the_documented_fields_and_defaults(people):
    cut = ss.find_cutoff(people, "score", "y")
    documented = """format model feature target positive kind direction threshold lower upper
        objective value tp fp fn tn flagged precision recall specificity precision_interval
        recall_interval spread sql"""
    assert list(cut.to_dict())[:24] == documented.split()
    assert (cut.objective, cut.direction, cut.positive) == ("youden", "above", 1)
    assert ss.find_cutoff(people, "score", "y", positive=0).direction == "below"
    assert ss.find_cutoff(people, "score", "y", min_recall=0.5).objective == "precision"
    assert (
        ss.find_cutoff(people, "score", "y", min_recall=0.1, max_flagged=500).objective == "recall"
    )
    costly = ss.find_cutoff(people, "score", "y", cost_fn="age")
    assert costly.cost_of_nothing == people.filter(y=1)["age"].sum()
    # Wilson's interval for 61 of 81, from its definition.
    data = {"x": [0] * 9 + [1] * 81, "y": [0] * 29 + [1] * 61}
    for end in ss.find_cutoff(data, "x", "y").precision_interval:
        assert abs(61 / 81 - end) == pytest.approx(1.959964 * (end * (1 - end) / 81) ** 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_fp": -1}, "cost_fp= must be"),
        ({"cost_fp": "nobody"}, "no column named"),
        ({"cost_fn": "score"}, "negative cost"),
        ({"cost_fp": 1, "maximize": "f1"}, "not both"),
        ({"beta": 2}, "goes with f1"),
        ({"min_precision": 90}, "from 0 to 1"),
        ({"direction": "up"}, "choose from"),
        ({"categorical": "age"}, "holds categories"),
        ({"min_leaf": 5}, "unknown option"),
    ],
)
def test_wrong_calls(people, options, message):
    with pytest.raises(ss.StreamsplitError, match=message):
        ss.find_cutoff(people, "age", "y", **options)


@pytest.mark.slow
def test_the_spread_repeats_and_narrows(engine):
    random, widths = np.random.default_rng(0), []
    for rows in (500, 20_000, 600_000):
        # One sample's spread is itself noisy, so the widths of several are averaged.
        spreads = []
        for _ in range(5):
            x = random.normal(size=rows)
            data = pl.DataFrame({"x": x, "y": x + random.normal(size=rows) > 0})
            cut = ss.find_cutoff(data, "x", "y", engine=engine)
            spreads.append(cut.spread)
        assert cut == ss.find_cutoff(data, "x", "y", engine=engine)
        assert sum(low <= 0 <= high for low, high in spreads) >= 4
        widths.append(np.mean([high - low for low, high in spreads]))
    assert widths[0] > 1.5 * widths[1] > 2.25 * widths[2] > 0
    assert ss.find_cutoff(data, "x", "y", engine=engine, resamples=0).spread is None
    assert (
        cut.threshold == ss.find_cutoff(data, "x", "y", engine="duckdb", strategy="full").threshold
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "x", "y", "sign"),
    [("telco.csv", "tenure", "Churn", -1), ("bank.csv", "duration", "y", 1)],
)
def test_scikit_learn_agrees(shared, tmp_path, name, x, y, sign):
    path = shared / name
    frame = pl.read_csv(path, separator=";" if name == "bank.csv" else ",", columns=[x, y])
    score, event = sign * frame[x].to_numpy(), (frame[y].str.to_lowercase() == "yes").to_numpy()
    fpr, tpr, _ = metrics.roc_curve(event, score)
    cut = ss.find_cutoff(path, x, y)
    assert cut.value == pytest.approx((tpr - fpr).max())
    assert metrics.confusion_matrix(event, cut.predict(path)["flagged"]).ravel().tolist() == [
        cut.tn,
        cut.fp,
        cut.fn,
        cut.tp,
    ]
    precision, recall, _ = metrics.precision_recall_curve(event, score)
    assert ss.find_cutoff(path, x, y, min_precision=0.5).recall == pytest.approx(
        recall[precision >= 0.5].max()
    )
    assert ss.find_cutoff(path, x, y, min_recall=0.8).precision == pytest.approx(
        precision[recall >= 0.8].max()
    )
    tree = ss.grow_tree(path, y, [x])
    scored, [entry] = tree.predict(path), tree.check(path)
    assert entry.metrics["auc"] == pytest.approx(metrics.roc_auc_score(event, scored["share_yes"]))
    assert (
        entry.metrics["confusion"]
        == metrics.confusion_matrix(event, scored["prediction"] == "yes").tolist()
    )
    assert json.loads(tree.check(path).to_json())[0]["psi"] == 0
