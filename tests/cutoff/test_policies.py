"""A given threshold, a band for review and a budget of all rows, each against brute force."""

import datetime as dt
import itertools
import json
import re
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit import limits
from streamsplit.cutoff import knapsack, ladder, shared_budget
from tests.answers import answer, without_made
from tests.backends import plain

COSTS = {"cost_fn": "amount", "cost_fp": 3}


def table(seed, size=240, groups=4, values=40, unlabelled=0.0):
    """Draws rows with ties and gaps. The unlabelled ones are more often those of a high x."""
    random = np.random.default_rng(seed)
    g = random.integers(groups, size=size)
    x = random.integers(values, size=size)
    y = random.random(size) < (x / values) ** (1 + g % 3) * random.uniform(0.3, 1, groups)[g]
    rows = pl.DataFrame(
        {
            "g": [f"g{n}" for n in g],
            "x": x,
            "y": y.astype(int),
            "amount": random.choice([0, 1.5, 4, 20.25], size),
            "w": random.choice([0, 0.25, 1, 2.5], size),
            "late": random.integers(2, size=size),
        }
    )
    has_x = pl.Series(random.random(size) > 0.05)
    has_y = pl.Series(random.random(size) >= 2 * unlabelled * x / values)
    return rows.with_columns(x=pl.when(has_x).then("x"), y=pl.when(has_y).then("y"))


def cuts_of(rows, direction, weight):
    """Lists the rows that each cut flags, fewest first. Each row gets its exact `w`."""
    rows = [r | {"w": Fraction(r[weight]) if weight else 1} for r in rows.to_dicts()]
    values = sorted({r["x"] for r in rows if r["w"]} - {None}, reverse=direction == "above")
    return rows, [[r for r in rows if r["x"] in values[:n]] for n in range(len(values) + 1)]


def total(rows, of=lambda row: 1):
    return sum(row["w"] * of(row) for row in rows)


def missed(row):
    return Fraction(row["amount"]) * (row["y"] == 1)


def saved(row):
    return missed(row) - 3 * (row["y"] == 0)


def by_knapsack(rows, budget, direction, gain, weight=None, fitted=lambda row: True):
    """Returns the most gain within the budget, by a table of every total that can be spent."""
    best = {0: 0}
    for group in rows.partition_by("g"):
        cuts = cuts_of(group, direction, weight)[1]
        points = [(total(cut), total(filter(fitted, cut), gain)) for cut in cuts]
        reached = {}
        for (spent, gained), (more, gains) in itertools.product(best.items(), points):
            if spent + more <= budget:
                reached[spent + more] = max(reached.get(spent + more, -np.inf), gained + gains)
        best = reached
    return max(best.values())


def flagged_weight(model, rows, weight=None):
    flagged = rows.filter(model.to_expr())
    return flagged[weight].sum() if weight else len(flagged)


@pytest.mark.parametrize(("direction", "weight"), [("above", None), ("below", "w")])
def test_a_given_threshold_is_counted_beside_the_best(backend, direction, weight):
    rows = table(0)
    loaded = backend.load(plain(rows))
    options = {"by": "g", "direction": direction, "weight": weight, "resamples": 0, **COSTS}
    given = loaded.call(ss.find_cutoffs, "x", "y", threshold=17, **options)
    for cutoff in given:
        every, cuts = cuts_of(rows.filter(g=cutoff.group["g"]), direction, weight)
        flagged = [r for r in cuts[-1] if (r["x"] > 17) == (direction == "above")]
        assert (cutoff.threshold, cutoff.flagged) == (17, total(flagged))
        assert cutoff.tp == total(flagged, lambda row: row["y"])
        assert cutoff.value == pytest.approx(total(every, missed) - total(flagged, saved))
        least = total(every, missed) - max(total(cut, saved) for cut in cuts)
        assert cutoff.best.value == pytest.approx(least)
    assert loaded.rows(given.to_sql(), weight or "1") == sum(c.flagged for c in given)


@pytest.mark.parametrize(
    ("values", "threshold", "flagged"),
    [
        ([1, 2, 3, 4], "2.7", 2),
        ([-4, -3, -2, -1], -2.5, 2),
        ([0.1, 0.2, 0.3, 0.4], 0.3, 1),
        (pl.Series([0.1, 0.2, 0.3, 0.4], dtype=pl.Float32), "0.3", 1),
        ([Decimal(n) / 4 for n in range(1, 5)], "0.749", 2),
        ([dt.date(2024, 1, day) for day in range(1, 5)], "2024-01-01", 3),
        ([dt.datetime(2024, 1, 1, hour) for hour in range(4)], dt.datetime(2024, 1, 1, 2), 1),
        ([1, 2, 3, 4], 99, 0),
    ],
    ids=str,
)
def test_a_threshold_is_a_value_of_the_feature(engine, tmp_path, values, threshold, flagged):
    rows = pl.DataFrame({"x": values, "y": [0, 0, 1, 1]})
    cutoff = ss.find_cutoff(rows, "x", "y", threshold=threshold, engine=engine)
    assert cutoff.flagged == flagged_weight(cutoff, rows) == flagged
    assert cutoff.best.threshold == ss.find_cutoff(rows, "x", "y").threshold
    cutoff.save(tmp_path / "model.json")
    assert ss.load(tmp_path / "model.json").predict(rows)["flagged"].sum() == flagged


def test_a_given_threshold_is_a_model_even_outside_the_limits():
    rows = table(1, unlabelled=0.3)
    cutoff = ss.find_cutoff(rows, "x", "y", threshold=5, min_precision=1, min_recall=1)
    assert (bool(cutoff), cutoff.limits_met, cutoff.best.kind) == (True, False, "none")
    assert "does not meet the limits" in str(cutoff)
    spent = len(rows.filter(pl.col("x") > 30))
    for budget in (spent, spent - 1):
        cutoff = ss.find_cutoff(rows, "x", "y", threshold=30, max_flagged=budget)
        assert (cutoff.flagged_of_all, cutoff.limits_met) == (spent, budget == spent)


@pytest.mark.parametrize("strategy", ["prune", "full"])
@pytest.mark.parametrize(
    ("direction", "weight", "review"),
    [("above", None, 0.75), ("below", "w", 0.5), ("above", "w", 0), ("above", None, 1e30)],
)
def test_the_band_is_the_cheapest_pair(backend, tiny_budget, strategy, direction, weight, review):
    rows = table(2, groups=5, values=20)
    rows = rows.with_columns(-pl.col("x")) if direction == "below" else rows
    options = {"direction": direction, "weight": weight, "strategy": strategy, **COSTS}
    loaded = backend.load(plain(rows))
    found = loaded.call(ss.find_cutoffs, "x", "y", by="g", cost_review=review, **options)
    for cutoff in found:
        every, cuts = cuts_of(rows.filter(g=cutoff.group["g"]), direction, weight)
        sums = [(total(c), total(c, missed), total(c, lambda r: 1 - r["y"])) for c in cuts]
        pairs = [
            (
                total(every, missed) - caught + 3 * wrong + Fraction(review) * (stopped - declined),
                stopped - declined,
                stopped,
            )
            for (declined, _, wrong), (stopped, caught, _) in (
                itertools.combinations_with_replacement(sums, 2)
            )
        ]
        assert (cutoff.value, cutoff.reviewed, cutoff.flagged) == pytest.approx(min(pairs))
        assert cutoff.one_cut.value == pytest.approx(min(p for p in pairs if not p[1])[0])
    reviewed = loaded.rows(f"({found.to_sql()}) = 'review'", weight or "1")
    assert (reviewed or 0) == sum(cutoff.reviewed for cutoff in found)


def test_the_band_is_right_where_each_cut_alone_would_cross_the_other():
    # Alone, the best cut for declining lies beyond the best for reviewing.
    rows = pl.DataFrame({"x": [5, 4, 3, 2, 1], "y": [1, 0, 1, 1, 0], "n": [1, 2, 1, 9, 9]})
    rows = rows.with_columns(amount=pl.Series([50, 0, 50, 0, 0]), alarm=pl.Series([0, 4, 0, 0, 9]))
    costs = {"cost_fn": "amount", "cost_fp": "alarm", "cost_review": 1}
    cutoff = ss.find_cutoff(rows, "x", "y", count="n", direction="above", positive=1, **costs)
    assert (cutoff.threshold, cutoff.review_threshold, cutoff.value) == (4.5, 2.5, 3)
    scored = cutoff.predict(rows)
    assert scored["action"].to_list() == ["decline", "review", "review", "approve", "approve"]
    assert scored["flagged"].to_list() == [True, True, True, False, False]
    [entry] = cutoff.check(rows.with_columns(pl.col("alarm") * 2))
    assert (entry.metrics["value"], entry.metrics["cost_ratio"]) == (3, 1)
    assert "would cost 8.0000. Reviews save 5.0000 (62.5%)" in str(cutoff)


@pytest.mark.parametrize("strategy", ["prune", "full"])
@pytest.mark.parametrize(
    ("direction", "weight", "costs"),
    [("above", None, {}), ("below", "w", {}), ("above", "w", COSTS), ("below", None, COSTS)],
)
def test_a_shared_budget_is_the_exact_knapsack(
    backend, tiny_budget, strategy, direction, weight, costs
):
    rows = table(3)
    rows = rows.with_columns(-pl.col("x")) if direction == "below" else rows
    options = {"direction": direction, "weight": weight, "strategy": strategy, **costs}
    loaded = backend.load(plain(rows))
    found = loaded.call(ss.find_cutoffs, "x", "y", by="g", shared=True, max_flagged=37, **options)
    assert loaded.rows(found.to_sql(), weight or "1") == sum(c.flagged for c in found) <= 37
    gained = sum(c.cost_of_nothing - c.value if costs else c.tp for c in found)
    best = by_knapsack(rows, 37, direction, saved if costs else lambda row: row["y"], weight)
    assert (gained, found.exact) == (pytest.approx(best), True)
    alone = ss.find_cutoff(rows, "x", "y", max_flagged=37, **options)
    assert (found.one_cut.threshold, found.one_cut.value) == (alone.threshold, alone.value)


@pytest.mark.slow
@pytest.mark.parametrize("costs", [{}, COSTS], ids=["recall", "cost"])
def test_a_shared_budget_is_best_at_every_size(small_budget, costs):
    for seed, budget in enumerate([0, 1, 2, 5, 11, 23, 60, 150, 333, 5_000] * 2):
        rows = table(seed, size=700, groups=2 + seed % 7, values=(6, 90)[seed % 2], unlabelled=0.1)
        options = {"by": "g", "shared": True, "max_flagged": budget, "direction": "above", **costs}
        found = ss.find_cutoffs(rows, "x", "y", strategy="prune", **options)
        gained = sum(c.cost_of_nothing - c.value if costs else c.tp for c in found)
        gain = saved if costs else lambda row: row["y"] == 1
        assert (gained, found.exact) == (by_knapsack(rows, budget, "above", gain), True)
        assert flagged_weight(found, rows) <= budget
        assert answer(found) == answer(ss.find_cutoffs(rows, "x", "y", strategy="full", **options))


def test_a_budget_that_is_not_proved_best_says_so(monkeypatch, small_budget):
    monkeypatch.setattr(shared_budget, "_MOST_HELD", 1)
    monkeypatch.setattr(knapsack, "_LEAST_CARRIED", 1)
    rows = table(0, size=900, groups=3, values=60)
    options = {"by": "g", "shared": True, "max_flagged": 75, **COSTS}
    found = ss.find_cutoffs(rows, "x", "y", strategy="prune", **options)
    least = sum(c.cost_of_nothing for c in found) - by_knapsack(rows, 75, "above", saved)
    fields = found.to_dicts()[0]
    assert fields["shared"]["bound"] <= least <= fields["shared"]["value"]
    assert (found.exact, fields["exact"]) == (False, False)
    assert "not proved best" in str(found)
    assert answer(found) == answer(ss.find_cutoffs(rows, "x", "y", strategy="full", **options))


@pytest.mark.parametrize("shared", [False, True], ids=["each", "shared"])
@pytest.mark.parametrize(("direction", "weight"), [("above", None), ("below", "w")])
def test_a_budget_is_for_all_the_rows(backend, monkeypatch, shared, direction, weight):
    monkeypatch.setattr(ladder, "_LEAST_TO_TRIM", 8)
    rows = table(4, size=500, values=150, unlabelled=0.3)
    rows = rows.with_columns(-pl.col("x")) if direction == "below" else rows
    options = {"direction": direction, "weight": weight, "holdout": "late = 1", "resamples": 0}
    found = backend.load(plain(rows)).call(
        ss.find_cutoffs, "x", "y", by="g", max_flagged=24, shared=shared, **options
    )
    for group in [rows] if shared else rows.partition_by("g"):
        own = [c for c in found if c.group["g"] in group["g"]]
        assert flagged_weight(found, group, weight) == sum(c.flagged_of_all for c in own) <= 24
        best = by_knapsack(
            group, 24, direction, lambda r: r["y"] == 1, weight, lambda r: not r["late"]
        )
        assert sum(c.tp for c in own) == best


@pytest.mark.parametrize("kind", [pl.Float64, pl.Decimal(38, 2), pl.Datetime("us")], ids=str)
def test_a_budget_counts_a_held_out_share(engine, kind):
    rows = table(5, size=1_000, values=5_000).with_columns(pl.col("x").cast(kind))
    cutoff = ss.find_cutoff(rows, "x", "y", max_flagged=100, holdout="50%", engine=engine)
    assert 90 < flagged_weight(cutoff, rows) == cutoff.flagged_of_all <= 100
    assert cutoff.to_dict()["limits"] == {"max_flagged": 100, "of_rows": 1_000}
    assert cutoff.check(rows)[0].metrics["limits_met"]
    assert not cutoff.check(rows.filter(pl.col("x").rank() > 200))[0].metrics["limits_met"]


def test_a_budget_stops_short_of_unlabelled_rows_beyond_the_labelled_ones():
    rows = pl.DataFrame({"x": [9, 8, 7, 2, 1], "y": [1, 0, 1, None, None]})
    cutoff = ss.find_cutoff(rows, "x", "y", max_flagged=4, direction="above")
    assert (cutoff.threshold, cutoff.recall, cutoff.flagged_of_all) == (4.5, 1, 3)
    unmet = ss.find_cutoff(rows, "x", "y", max_flagged=4, min_recall=1, direction="below")
    assert "unlabelled rows leave 2 of the budget; the other direction" in unmet.reason


def test_a_budget_of_too_many_values_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "BUDGET_VALUES", 10)
    with pytest.raises(ss.DataError, match="give it a share"):
        ss.find_cutoff(table(0, unlabelled=0.2), "x", "y", max_flagged=200)


def test_the_budget_of_rules_is_for_all_the_rows(engine):
    rows = table(6, size=4_000, values=1_000, unlabelled=0.4).select("x", "g", "y")
    rules = ss.find_rules(rows, "y", max_flagged=500, holdout="30%", engine=engine)
    assert 400 < flagged_weight(rules, rows) <= 500
    assert rules.to_dict()["limits"] == {"max_flagged": 500, "of_rows": 4_000}


def test_a_check_judges_a_shared_budget_over_all_the_groups():
    rows = table(7, size=4_000)
    found = ss.find_cutoffs(rows, "x", "y", by="g", shared=True, max_flagged="10%")
    assert max(c.flagged / c.rows for c in found) > 0.15
    for by in ((), "g"):
        checks = found.check(rows, by=by)
        assert (checks.verdict, {e.metrics["limits_met"] for e in checks}) == ("holds", {True})
    # Each group is as it was, but the one that is flagged most has grown.
    busiest = max(found, key=lambda c: c.flagged).group["g"]
    checks = found.check(pl.concat([rows, *[rows.filter(g=busiest)] * 5]))
    assert (checks.verdict, {e.metrics["limits_met"] for e in checks}) == ("fails", {False})
    assert "all groups flag" in checks[0].reasons[0]


POLICIES = {
    "given": ("--threshold 25 --cost-fn amount --cost-fp 3", "the best would save"),
    "given by group": ("--threshold 25 --by g --maximize f1", "best of each group would flag"),
    "review": ("--cost-review 0.5 --cost-fn amount --cost-fp 3", "Reviews save"),
    "review by group": ("--cost-review 0.5 --cost-fn amount --cost-fp 3 --by g", "Reviews save"),
    "shared": ("--by g --shared --max-flagged 200", "a cut for each group catches"),
    "budget": ("--max-flagged 200", "unlabelled rows, it flags"),
}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_policy_is_a_model(cli, tmp_path, policy):
    flags, gain = POLICIES[policy]
    rows = table(8, size=1_500)
    rows.write_csv(tmp_path / "rows.csv")
    made = ["cutoff", "rows.csv", "-x", "x", "-y", "y", "--holdout", "30%", *flags.split()]
    cli(*made, "-o", "model.json", "--plot", "made.png")
    model = ss.load(tmp_path / "model.json")
    entries = json.loads((tmp_path / "model.json").read_text())
    assert answer(model) == without_made(json.dumps(entries))
    assert {entry["format"] for entry in (entries if "--by" in flags else [entries])} == {2}
    assert gain in cli("show", "model.json", "--plot", "loaded.png").stdout
    command = cli("show", "model.json", "--format", "command").stdout
    assert all(word in command for word in made[6:])
    assert len(model.to_polars()) == len(model.holdout) == len(model.check(rows))
    added = model.predict(rows)["action" if "review" in policy else "flagged"]
    by_sql = duckdb.sql(f"SELECT {model.to_sql()} FROM rows").pl().to_series()
    assert added.to_list() == by_sql.fill_null(False).to_list()


def test_a_plain_cut_off_keeps_the_first_format():
    rows = table(0)
    assert ss.find_cutoff(rows, "x", "y", max_flagged=20).to_dict()["format"] == 1
    assert ss.find_cutoff(rows, "x", "y", max_flagged="9%", holdout="30%").to_dict()["format"] == 1


@pytest.mark.parametrize(
    "change",
    [{"cost_review": None}, {"one_cut": None}, {"review": None}, {"direction": "below"}],
    ids=str,
)
def test_a_file_with_a_broken_band_is_refused(tmp_path, change):
    fields = ss.find_cutoff(table(8, size=1_500), "x", "y", cost_review=1.5, **COSTS).to_dict()
    fields |= {"kind": "threshold", "threshold": 38.5, "lower": 38, "upper": 39}
    (tmp_path / "model.json").write_text(json.dumps(fields | change))
    with pytest.raises(ss.DataError, match=r"its policy|declines rows"):
        ss.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "high"}, "no finite value of 'x'"),
        ({"threshold": float("inf")}, "no finite value"),
        ({"threshold": float("nan")}, "no finite value"),
        ({"threshold": 3, "cost_review": 1, "cost_fn": 9}, "only one of"),
        ({"shared": True}, "needs both"),
        ({"shared": True, "max_flagged": 9, "by": ()}, "needs both"),
        ({"shared": True, "max_flagged": 9, "min_precision": 0.5}, "takes no limit but"),
        ({"shared": True, "max_flagged": 9, "maximize": "f1"}, "recall or the least cost"),
        ({"shared": True, "max_flagged": 9, "resamples": 200}, "no spread"),
        ({"shared": "false", "max_flagged": 9}, "True or False"),
        ({"cost_review": 1}, "needs cost_fp="),
        ({"cost_review": 1, "cost_fn": 9, "max_flagged": 9}, "takes no limits"),
        ({"cost_review": -1, "cost_fn": 9}, "must be a number"),
        ({"cost_review": "amount", "cost_fn": 9}, "must be a number"),
    ],
    ids=str,
)
def test_a_policy_that_cannot_work_is_refused(options, message):
    with pytest.raises(ss.UsageError, match=message):
        ss.find_cutoffs(table(0), "x", "y", **{"by": "g"} | options)


@pytest.mark.parametrize("keyword", ["threshold", "shared", "cost_review"])
def test_rules_have_no_policy(keyword):
    with pytest.raises(ss.UsageError, match="unknown option"):
        ss.find_rules(table(0), "y", **{keyword: 1})


def test_a_given_threshold_flags_above_whatever_the_rows_favour():
    rows = table(0).with_columns(y=1 - pl.col("y"))
    assert ss.find_cutoff(rows, "x", "y", positive=1).direction == "below"
    given = ss.find_cutoff(rows, "x", "y", positive=1, threshold=20)
    assert (given.direction, given.flagged) == ("above", (rows["x"] > 20).sum())


def test_a_limit_that_a_given_threshold_never_met_is_no_failure():
    rows = table(0, size=5_000)
    given = ss.find_cutoff(rows, "x", "y", threshold=20, max_flagged="10%")
    assert given.check(rows).verdict == "look"


def test_a_threshold_that_flags_nothing_has_no_precision(tmp_path):
    given = ss.find_cutoff(table(0), "x", "y", threshold=99, min_recall=0.5)
    assert (given.value, given.precision) == (None, None)
    given.save(tmp_path / "given.json")
    assert str(ss.load(tmp_path / "given.json")) == str(given)
    assert "from 0" not in str(given)


def test_a_shared_budget_has_a_total_for_the_held_out_rows():
    rows = table(1, size=2_000)
    cuts = ss.find_cutoffs(rows, "x", "y", by="g", shared=True, max_flagged=400, holdout="late = 1")
    shares = [rows.filter(cuts.to_expr(), late=late)["y"].mean() for late in (0, 1)]
    assert re.search(rf"total +precision +{shares[0]:.1%} +{shares[1]:.1%}", str(cuts))
