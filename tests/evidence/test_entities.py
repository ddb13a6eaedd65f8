"""Weights, counts, identifiers and entities, against sums that are worked out here."""

import json

import numpy as np
import polars as pl
import pytest

import streamsplit as ss
from streamsplit.errors import LeakWarning, WholeWeightsWarning
from streamsplit.evidence.student import student_quantile
from streamsplit.table import entities
from streamsplit.table.identifiers import is_named_like_one
from tests import backends

pytestmark = pytest.mark.filterwarnings("ignore:.*is an identifier")


def visits(users=300, each=8, seed=0):
    """Each user has a level of their own, and is on one side."""
    random = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), random.integers(1, 2 * each, users))
    x = random.normal(size=len(user))
    level = x + 2 * random.normal(size=users)[user]
    return pl.DataFrame(
        {
            "user_id": 1_000 + 7 * user,
            "x": x,
            "side": user % 2,
            "amount": 50 + level + random.normal(size=len(user)),
            "y": (level + random.logistic(size=len(user)) > 1).astype(int),
        }
    )


def design_effect(rows, target):
    errors = rows.with_columns(e=pl.col(target) - pl.col(target).mean())
    return (errors.group_by("user_id").agg(pl.col("e").sum())["e"] ** 2).sum() / (
        errors["e"] ** 2
    ).sum()


MAKERS = {
    "tree": lambda rows, **options: ss.grow_tree(rows, "y", "x", **options),
    "numbers": lambda rows, **options: ss.grow_tree(
        rows, "amount", "x", criterion="variance", **options
    ),
    "cutoff": lambda rows, **options: ss.find_cutoff(rows, "x", "y", **options),
    "cutoffs": lambda rows, **options: ss.find_cutoffs(rows, "x", "y", by="side", **options),
    "rules": lambda rows, **options: ss.find_rules(rows, "y", "x", **options),
    "bins": lambda rows, **options: ss.find_bins(rows, "x", "y", **options),
    "binning": lambda rows, **options: ss.bin_features(rows, "y", "x", **options),
    "scorecard": lambda rows, **options: ss.fit_scorecard(rows, "y", "x", **options),
    "comparison": lambda rows, **options: ss.compare(rows, "y", "side", "x", **options),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_an_identifier_that_repeats_is_the_entity(kind, tmp_path):
    rows = visits()
    model = MAKERS[kind](rows)
    expected = len(rows) / design_effect(rows, "amount" if kind == "numbers" else "y")
    assert (model.entity, model.effective_rows) == ("user_id", pytest.approx(expected, rel=0.06))
    assert "Rows with the same user_id are not" in " ".join(str(model).split())
    model.save(tmp_path / "model.json")
    assert ss.load(tmp_path / "model.json") == model
    assert str(ss.load(tmp_path / "model.json")) == str(model)
    entry = model.check(rows)[0]
    assert entry.entity == "user_id"
    assert entry.effective_rows < 0.4 * entry.rows
    alone = MAKERS[kind](rows, entity="")
    assert (alone.entity, alone.effective_rows) == (None, len(rows))
    assert model.check(rows, entity="")[0].entity is None
    assert (
        MAKERS[kind](rows.rename({"user_id": "who"}), entity="who").effective_rows
        == model.effective_rows
    )


@pytest.mark.parametrize("form", ["integer", "text", "float"])
def test_every_engine_draws_the_same_entities(backend, monkeypatch, form):
    monkeypatch.setattr(entities, "_ROWS", 600)
    monkeypatch.setattr(entities, "_LEAST_ROWS", 600)
    monkeypatch.setattr(entities, "_LEAST_ENTITIES", 50)
    user = pl.when(pl.col("user_id") % 11 > 0).then("user_id")
    words = pl.format("{}é{}", user % 13, user).str.tail(user % 7 + 1)
    rows = visits().with_columns(user_id={"text": words, "float": user * -1e9}.get(form, user))
    expected = ss.find_cutoff(rows, "x", "y", engine="polars")
    found = backend.load(backends.plain(rows)).call(ss.find_cutoff, "x", "y")
    assert found.entity == "user_id"
    assert found.effective_rows == pytest.approx(expected.effective_rows, rel=1e-5)
    assert found.recall_interval == pytest.approx(expected.recall_interval, rel=1e-5)
    monkeypatch.setattr(entities, "_ROWS", 10**6)
    whole = ss.find_cutoff(rows, "x", "y").effective_rows
    assert whole != found.effective_rows == pytest.approx(whole, rel=0.3)


def test_of_several_it_is_the_one_whose_rows_are_most_alike():
    rows = visits()
    shop = np.random.default_rng(1).integers(120, size=len(rows))
    rows = rows.select(pl.Series("shop_id", shop), pl.int_range(len(rows)).alias("id"), pl.all())
    assert ss.grow_tree(rows, "y", "x").entity == "user_id"
    assert ss.grow_tree(rows, "y", "x", holdout="20%").entity == "user_id"
    assert ss.grow_tree(rows.drop("user_id", "shop_id"), "y", "x").entity is None


def test_names():
    named = "id ID loan_id userid CLIENTNUM customer account_no customerID Id_Client"
    assert [name for name in named.split() if not is_named_like_one(name)] == []
    plain = "paid valid bid grid loan num_accounts accounts humid price_index customer_age monkey"
    assert list(filter(is_named_like_one, plain.split())) == []


def test_an_identifier_is_no_feature_unless_it_is_named(engine):
    rows = visits().drop("amount", "side").with_columns(store_id=pl.col("user_id") % 99)
    ranked = ss.rank_features(rows, "y", engine=engine)
    assert [(s.feature, bool(s)) for s in ranked][1:] == [("store_id", True), ("user_id", False)]
    assert ranked["user_id"].reason.startswith("an identifier")
    assert ss.rank_features(rows, "y", ["user_id"], engine=engine)[0]
    with pytest.warns(ss.StreamsplitWarning, match="chance alone explains"):
        assert ss.rank_features(rows, "y", categorical="user_id", engine=engine)["user_id"]
    with pytest.warns(ss.StreamsplitWarning, match="'user_id' is left out: it is an identifier"):
        assert "user_id" not in ss.grow_tree(rows, "y", max_depth=6, engine=engine).features
    card = ss.fit_scorecard(rows, "y", engine=engine)
    assert "an identifier" in {e["feature"]: e["reason"] for e in card.left_out}["user_id"]
    fractions = rows.with_columns(pl.col("user_id") / 3)
    assert ss.rank_features(fractions, "y", engine=engine)["user_id"]


def test_identifiers_in_text_may_mix_digits_and_letters(tmp_path):
    user = pl.col("user_id")
    rows = visits().with_columns(
        pl.when(user % 9 > 0).then(user.cast(str)).otherwise(pl.format("A{}", user))
    )
    rows.write_csv(tmp_path / "rows.csv")
    found = ss.find_cutoff(tmp_path / "rows.csv", "x", "y")
    assert found.effective_rows == ss.find_cutoff(visits(), "x", "y").effective_rows


@pytest.mark.parametrize("as_text", [False, True])
def test_a_share_keeps_each_entity_on_one_side(engine, as_text):
    random = np.random.default_rng(0)
    customer = np.repeat(np.arange(150), 12)
    rows = pl.DataFrame(
        {
            "customer_id": [f"a long name for customer {c} of ours" for c in customer]
            if as_text
            else customer,
            "age": random.normal(size=150)[customer],
            "y": random.integers(2, size=150)[customer],
        }
    )
    tree = ss.grow_tree(rows, "y", max_depth=6, holdout="20%", engine=engine)
    [entry] = tree.holdout
    assert entry.rows % 12 == 0
    assert 15 * 12 <= entry.rows <= 45 * 12
    assert entry.intervals["auc"][0] < 0.5
    assert entry.verdict != "holds"
    assert (
        ss.grow_tree(rows, "y", "age", max_depth=6, holdout="20%", entity="")
        .holdout[0]
        .metrics["auc"]
        > 0.7
    )


@pytest.mark.parametrize("kind", MAKERS)
def test_counted_rows_are_the_expanded_rows(kind):
    rows = visits().with_columns(pl.col("x").round(1), pl.col("amount").round())
    counted = rows.group_by(pl.all(), maintain_order=True).len()
    assert len(counted) < len(rows)
    model = MAKERS[kind](counted, count="len")
    expected = MAKERS[kind](rows)

    def plain(result):
        def hook(pairs):
            return {k: v for k, v in pairs if k not in ("weight", "count")}

        return json.loads(
            result.to_json(), parse_float=lambda text: f"{float(text):.5g}", object_pairs_hook=hook
        )

    assert plain(model) == plain(expected)
    assert plain(model.check(counted)) == plain(model.check(rows)) == plain(expected.check(rows))


@pytest.mark.parametrize("size", [3, 40, 5_000])
def test_a_share_is_held_out_of_each_count(engine, size):
    cells = pl.DataFrame({"x": np.arange(400) // 2, "y": np.arange(400) % 2, "n": size})
    bins = ss.find_bins(
        cells, "x", "y", count="n", cuts=np.arange(199) + 0.5, holdout="20%", engine=engine
    )
    held = np.array([part["counts"] for part in bins.holdout[0].parts])
    assert (held + [entry.counts for entry in bins.bins] == size).all()
    assert held.mean() == pytest.approx(0.2 * size, abs=4 * np.sqrt(0.16 * size / 400))
    assert held.var() == pytest.approx(0.16 * size, rel=0.25)


def test_whole_weights_add_no_evidence_and_one_line_names_the_count():
    rows = (
        visits().drop("user_id").with_columns(w=pl.when(pl.col("y") == 1).then(100).otherwise(200))
    )
    with pytest.warns(WholeWeightsWarning, match="count=") as caught:
        weighted = ss.find_cutoff(rows, "x", "y", weight="w", holdout="20%")
    assert len(caught) == 1
    plain = ss.find_cutoff(rows, "x", "y", holdout="20%")
    assert weighted.recall_interval == pytest.approx(plain.recall_interval)
    counted = ss.find_cutoff(rows, "x", "y", count="w")
    assert counted.threshold == ss.find_cutoff(rows, "x", "y", weight="w").threshold
    assert np.ptp(counted.recall_interval) < np.ptp(plain.recall_interval) / 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": "amount"}, "whole numbers, and 'amount' has fractions"),
        ({"count": "amount", "holdout": "20%"}, "whole numbers"),
        ({"count": "x"}, "negative count"),
        ({"count": "side", "weight": "side"}, "not both"),
        ({"entity": "usr_id"}, "entity=: no column named 'usr_id'; did you mean 'user_id'"),
        ({"entity": "y"}, "is the target"),
        ({"require": "holds"}, "give holdout="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ss.StreamsplitError, match=message):
        ss.grow_tree(visits(), "y", "side", **options)


def test_students_quantile():
    from scipy import stats

    for freedom in (1, 1.3, 2, 7.5, 59, 60, 900):
        for z in (1.959963984540054, 3.5):
            expected = stats.t.isf(stats.norm.sf(z), freedom)
            assert student_quantile(freedom, z) == pytest.approx(expected, rel=2e-4)
    [leaf] = ss.grow_tree({"x": [1, 1], "y": [0, 2]}, "y", criterion="variance").leaves
    assert leaf.interval == pytest.approx([1 - 12.706, 1 + 12.706], abs=1e-3)


@pytest.mark.parametrize(
    "call",
    [ss.grow_tree, ss.rank_features, lambda rows, y: ss.compare(rows, y, "side")],
    ids=["tree", "rank", "compare"],
)
def test_a_column_that_gives_the_label_away(call):
    rows = visits().drop("user_id", "amount").with_columns(refund=pl.col("y") * pl.col("x").abs())
    with pytest.warns(LeakWarning, match="'refund' separates the classes, as a leak would"):
        call(rows, "y")


def test_values_that_a_draw_cannot_tell_apart(engine, monkeypatch):
    for name, size in {"_ROWS": 300, "_LEAST_ROWS": 300, "_MOST_LINES": 500}.items():
        monkeypatch.setattr(entities, name, size)
    rows = visits(600).with_columns(pl.format("{}@a-long-name.example.org", "user_id"))
    found = ss.grow_tree(rows, "y", "x", engine=engine).effective_rows
    assert found == pytest.approx(len(rows) / design_effect(rows, "y"), rel=0.3)
