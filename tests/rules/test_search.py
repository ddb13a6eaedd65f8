"""What the search finds, and what it must not."""

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit.rules import refit, sample
from tests.rules.planted import found_among, matched, planted


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "EVENTS_DRAWN", 300)
    monkeypatch.setattr(sample, "OTHERS_DRAWN", 900)


def corner(rows=6_000, seed=0):
    """Events are likely only where x > 0.8 and z <= 0.3."""
    random = np.random.default_rng(seed)
    x, z, noise = random.random((3, rows))
    y = random.random(rows) < np.where((x > 0.8) & (z <= 0.3), 0.7, 0.02)
    return pl.DataFrame({"x": x, "z": z, "noise": noise, "y": y.astype(int)})


def flags_of(rules, rows):
    return np.any(matched(rules, rows), axis=0)


@pytest.mark.parametrize("seed", [0, 1])
def test_planted_rules_are_found(seed):
    rows, inside = planted(seed, rows=40_000)
    rules = ss.find_rules(rows, "y")
    assert found_among(rules, rows, inside) == [True] * len(rules.rules) == [True] * 3


def test_a_rule_whose_conditions_show_nothing_alone_or_in_pairs():
    random = np.random.default_rng(0)
    x = random.normal(size=(12, 8_000))
    is_odd = (x[:3] > 0).sum(axis=0) % 2 == 1
    y = random.random(8_000) < np.where(is_odd, 0.7, 0.02)
    rules = ss.find_rules({f"x{i}": x[i] for i in range(12)} | {"y": y}, "y")
    assert (len(rules.rules), set(rules.features)) == (4, {"x0", "x1", "x2"})
    assert rules.recall > 0.9


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ({}, lambda f, y, cost: 2 * (f & y).sum() / (f.sum() + y.sum())),
        (
            {"cost_fn": "cost", "cost_fp": 2},
            lambda f, y, cost: -(cost[y & ~f].sum() + 2 * (f & ~y).sum()),
        ),
    ],
)
def test_no_threshold_could_move_to_a_better_place(small_sample, options, score):
    rows = corner().with_columns(cost=(10 * pl.col("noise")).round())
    rules = ss.find_rules(rows, "y", ["x", "z"], max_rules=1, **options)
    x, z, y, cost = (rows[name].to_numpy() for name in ("x", "z", "y", "cost"))
    y = y == 1
    above, at_most = rules.rules[0].conditions[0]["above"], rules.rules[0].conditions[1]["at_most"]
    best = max(
        *(score((x > t) & (z <= at_most), y, cost) for t in x[(z < 0.4) & (x > 0.6)]),
        *(score((x > above) & (z <= t), y, cost) for t in z[x > 0.7]),
    )
    assert score(flags_of(rules, rows), y, cost) == pytest.approx(best)
    assert rules.value == pytest.approx(abs(best))


@pytest.mark.parametrize("most", [50, 400_000])
def test_a_small_zone_or_none_still_gives_exact_counts(small_sample, monkeypatch, most):
    monkeypatch.setattr(refit, "_PLANNED_ROWS", 150)
    monkeypatch.setattr(refit, "MOST_ROWS", most)
    rows = corner()
    rules = ss.find_rules(rows, "y")
    flagged = flags_of(rules, rows)
    assert (rules.flagged, rules.tp) == (flagged.sum(), rows["y"].filter(flagged).sum())
    assert rules.value > 0.65


@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ({"min_precision": 0.9}, lambda r: r.precision >= 0.9 and r.recall > 0.25),
        ({"min_recall": 0.8}, lambda r: r.recall >= 0.8 and r.precision > 0.55),
        ({"max_flagged": 200}, lambda r: 150 < r.flagged <= 200 and r.precision > 0.8),
        (
            {"min_specificity": 0.95, "maximize": "f1"},
            lambda r: r.specificity >= 0.95 < 2 * r.value,
        ),
    ],
    ids=lambda given: "" if callable(given) else str(given),
)
def test_limits_hold_on_all_the_rows(small_sample, people, limit, holds):
    rules = ss.find_rules(people, "y", **limit)
    assert holds(rules), rules


def test_a_budget_smaller_than_any_rule_narrows_one():
    rules = ss.find_rules(corner(), "y", max_flagged=60)
    assert 45 <= rules.flagged <= 60
    assert rules.precision > 0.6


def test_the_slack_of_a_limit_is_not_spent_on_noise():
    rows = corner()
    rules = ss.find_rules(rows, "y", min_precision=0.2)
    assert rules.precision > 0.6


def test_limits_that_cannot_be_met(cli, tmp_path):
    corner().write_parquet(tmp_path / "rows.parquet")
    call = ("rules", "rows.parquet", "-y", "y", "--min-precision", "0.95", "--min-recall", "0.7")
    assert "found none within the limits; the nearest flag" in cli(*call).stdout
    assert "no rules to apply" in cli(*call, "-o", "rules.json", status=3).stderr
    assert not (tmp_path / "rules.json").exists()


def test_noise_gives_an_empty_list_that_still_is_a_model(tmp_path):
    rows = corner().with_columns(pl.col("y").shuffle(seed=0))
    rules = ss.find_rules(rows, "y", maximize="youden", holdout="20%")
    assert (bool(rules), rules.to_sql(), rules.flagged) == (False, "1 = 0", 0)
    assert "none both beats chance" in str(rules)
    assert rules.holdout.verdict != "holds"
    rules.save(tmp_path / "rules.json")
    added = ss.load(tmp_path / "rules.json").predict(rows).select("flagged", "rule")
    assert added.unique().rows() == [(False, None)]


@pytest.mark.parametrize("heavy", ["entity", "weight"])
@pytest.mark.filterwarnings("ignore:column 'card_id' is left out")
def test_one_card_or_one_heavy_row_makes_no_rule_and_hides_none(heavy):
    rows = corner().with_row_index("card_id").with_columns(w=1.0)
    odd = rows[:1].with_columns(x=-1.0, z=2.0, y=pl.lit(1, pl.Int64), w=60.5)
    if heavy == "entity":
        with pytest.warns(ss.StreamsplitWarning, match="a few of its values"):
            rules = ss.find_rules(
                pl.concat([rows.tail(-1), *[odd] * 60]), "y", exclude=["w", "card_id"]
            )
    else:
        rules = ss.find_rules(pl.concat([rows.tail(-1), odd]), "y", weight="w")
    [rule] = rules.rules
    assert [test["feature"] for test in rule.conditions] == ["x", "z"]
    assert rule.conditions[0]["above"] == pytest.approx(0.8, abs=0.02)


def test_the_sizes_that_were_asked_for(people):
    rules = ss.find_rules(people, "y", max_rules=2, max_conditions=1, min_leaf=150)
    assert 1 <= len(rules.rules) <= 2
    assert all(len(r.conditions) == 1 and r.added_rows >= 150 for r in rules.rules)


def test_weights_that_sum_to_one_change_nothing(people):
    scaled = ss.find_rules(people.with_columns(w=1 / len(people)), "y", weight="w")
    assert scaled.to_sql() == ss.find_rules(people, "y").to_sql()


def test_a_leak_is_named(people):
    with pytest.warns(ss.StreamsplitWarning, match="'late' separates the classes"):
        rules = ss.find_rules(people.with_columns(late=30 * pl.col("y")), "y", holdout="30%")
    assert rules.holdout.verdict == "look"


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("age", {}, "is a number with many values"),
        ("y", {"max_rules": 0}, "max_rules"),
        ("y", {"max_conditions": 9}, "max_conditions"),
        ("y", {"cost_fn": 3, "maximize": "f1"}, "not both"),
    ],
)
def test_wrong_calls(people, target, options, message):
    with pytest.raises(ss.UsageError, match=message):
        ss.find_rules(people, target, **options)


def test_a_rule_may_stand_out_by_its_cost_alone():
    random = np.random.default_rng(0)
    channel = random.choice(["app", "pos", "web", "wire"], 20_000, p=[0.3, 0.3, 0.3, 0.1])
    amount = random.lognormal(3, 0.5, 20_000) * np.where(channel == "wire", 500, 1)
    rows = {"channel": channel, "amount": amount, "y": random.random(20_000) < 0.02}
    rules = ss.find_rules(rows, "y", "channel", cost_fn="amount", cost_fp=10)
    assert [rule.words for rule in rules.rules] == ["channel = wire"]


def test_one_huge_entity_hides_no_rule_of_many():
    random = np.random.default_rng(0)
    merchant = np.where(random.random(6_000) < 0.45, 0, random.integers(1, 200, 6_000))
    rules = ss.find_rules(
        corner().with_columns(merchant=merchant), "y", ["x", "z"], entity="merchant"
    )
    assert rules.features == ["x", "z"]


def test_one_odd_row_gives_a_cut_no_second_end():
    rows = corner().with_columns(pl.col("x").round(1))
    odd = rows[:2].with_columns(x=7.0, z=0.1, y=pl.lit(0, pl.Int64))
    [rule] = ss.find_rules(pl.concat([rows, odd]), "y").rules
    assert set(rule.conditions[0]) == {"feature", "missing", "above"}


@pytest.mark.parametrize("change", ["none", "harmless", "silent"])
def test_check_names_one_rule_that_has_changed(change):
    rows, _ = planted(0, rows=40_000)
    rules = ss.find_rules(rows, "y")
    is_last = pl.Series(matched(rules, rows)[-1])
    changed = {
        "none": rows,
        "harmless": rows.with_columns(y=pl.col("y") * ~is_last),
        "silent": rows.filter(~is_last).drop("y"),
    }[change]
    [entry] = rules.check(changed)
    named = [reason for reason in entry.reasons if "rule 2" in reason]
    assert (entry.verdict, len(named)) == (("holds", 0) if change == "none" else ("fails", 1))


def test_features_that_go_missing_together_are_counted_once():
    def with_gaps(share):
        return corner().with_columns(pl.when(pl.col("noise") > share).then(pl.col("x", "z")))

    rules = ss.find_rules(with_gaps(0.3), "y", ["x", "z"])
    assert rules.to_dict()["missing_share"] == pytest.approx(0.3, abs=0.02)
    assert any("lack a feature" in reason for reason in rules.check(with_gaps(0.55))[0].reasons)
