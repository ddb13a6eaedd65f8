"""Every engine gives the same rules, whose SQL selects the rows that were counted."""

import datetime as dt
import json
import logging
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import streamsplit as ss
from streamsplit.rules import sample
from streamsplit.sources import choice
from tests.backends import plain


def payments(rows=3_000):
    random = np.random.default_rng(1)
    amount = random.lognormal(4, 1, rows).round(2)
    score = np.where(random.random(rows) < 0.2, np.nan, random.random(rows))
    land = random.choice(["a", "b", "c", "d'e", "f", "g"], rows)
    tries = random.poisson(1, rows)
    is_risky = (amount > 90) & np.isin(land, ["b", "d'e"]) | np.isnan(score) & (tries > 1)
    frame = pl.DataFrame(
        {
            "amount": amount,
            "score": score,
            "land": land,
            "tries": tries,
            "w": random.integers(0, 4, rows),
            "y": (random.random(rows) < np.where(is_risky, 0.8, 0.02)).astype(int),
        }
    )
    gaps = (("land", 23), ("y", 101))
    return frame.fill_nan(None).with_columns(
        pl.when(pl.int_range(rows) % period > 0).then(pl.col(name)) for name, period in gaps
    )


@pytest.mark.parametrize(
    "options",
    [{"exclude": "w"}, {"weight": "w", "cost_fn": "amount", "cost_fp": 40}],
    ids=["plain", "costs"],
)
@pytest.mark.filterwarnings("ignore:the weights in")
def test_the_same_sample_rules_and_counts(backend, monkeypatch, options):
    monkeypatch.setattr(sample, "EVENTS_DRAWN", 300)
    monkeypatch.setattr(sample, "OTHERS_DRAWN", 1_200)
    rows = payments()
    loaded = backend.load(plain(rows))
    rules = loaded.call(ss.find_rules, "y", **options)
    expected = ss.find_rules(rows, "y", **options)
    assert len(rules.rules) >= 2
    assert [rule.conditions for rule in rules.rules] == [rule.conditions for rule in expected.rules]
    assert rules.value == expected.value
    weight = options.get("weight", "1")
    earlier = "1 = 0"
    for rule in rules.rules:
        assert loaded.counts(rule.sql, [0, 1], weight) == [rule.rows - rule.events, rule.events]
        added = f"({rule.sql}) AND CASE WHEN {earlier} THEN 0 ELSE 1 END = 1"
        assert loaded.counts(added, [1], weight) == [rule.added_events]
        earlier += f" OR ({rule.sql})"
    assert loaded.counts(rules.to_sql(), [0, 1], weight) == [rules.fp, rules.tp]
    [entry] = loaded.call(rules.check)
    assert [part["counts"][1] for part in entry.parts[:-1]] == [r.added_events for r in rules.rules]


START = dt.datetime(2020, 1, 1)
TYPES = {
    "date": lambda n: pa.array([START.date() + dt.timedelta(days=int(k)) for k in n]),
    "timestamp": lambda n: pa.array([START + dt.timedelta(seconds=int(k)) for k in n]),
    "decimal": lambda n: pa.array([Decimal(int(k)) / 100 for k in n], pa.decimal128(9, 2)),
    "float32": lambda n: pa.array(n / 7, pa.float32()),
    "past doubles": lambda n: pa.array(n + 2**60),
    "infinite": lambda n: pa.array(np.where(n < 700, -np.inf, n)),
    "boolean": lambda n: pa.array(n >= 700),
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.filterwarnings("ignore:.*separates the classes")
def test_each_type_is_cut_exactly(local_backend, tmp_path, kind):
    n = np.arange(1_000)
    x = TYPES[kind](n)
    if not local_backend.holds(x.type):
        pytest.skip("the engine has no such type")
    loaded = local_backend.load(pa.table({"x": x, "y": (n >= 700).astype(int)}))
    rules = loaded.call(ss.find_rules, "y")
    assert (rules.tp, rules.fp) == (300, 0)
    rules.save(tmp_path / "rules.json")
    assert loaded.counts(ss.load(tmp_path / "rules.json").to_sql(), [0, 1]) == [0, 300]


def test_five_scans(caplog, tmp_path):
    payments().write_parquet(tmp_path / "rows.parquet")
    caplog.set_level(logging.INFO, "streamsplit")
    ss.find_rules(tmp_path / "rows.parquet", "y", engine="duckdb")
    queries = [text for text in caplog.messages if "query:" in text and "AS head" not in text]
    assert len(queries) == 5


@pytest.mark.filterwarnings("ignore:.*that the model never saw")
def test_predict_names_the_first_rule_even_where_a_column_is_all_missing(tmp_path):
    rules = ss.find_rules(payments(), "y", exclude="w")
    first = next(i for i, rule in enumerate(rules.rules) if "land" in rule.words)
    (tmp_path / "new.csv").write_text(
        "amount,score,land,tries\n500,,b,0\n1,,a,5\n1,,b,0\n500,,b,5\n"
    )
    added = rules.predict(tmp_path / "new.csv").select("flagged", "rule")
    assert added.rows() == [(True, first), (True, 1 - first), (False, None), (True, 0)]


def test_the_forms_of_the_command(cli, tmp_path):
    payments().write_parquet(tmp_path / "rows.parquet")
    cli("rules", "rows.parquet", "-y", "y", "--exclude", "w", "-o", "r.json", "--plot", "r.png")
    fields = json.loads((tmp_path / "r.json").read_text())
    assert (fields["format"], fields["model"], fields["exact"]) == (1, "rules", False)
    for form, field in (("rules", "sql"), ("words", "words")):
        lines = cli("show", "r.json", "--format", form).stdout.splitlines()
        assert lines == [
            f"rule {i}: IF {rule[field]} THEN y=1 ({rule['events']} of {rule['rows']} rows)"
            for i, rule in enumerate(fields["rules"])
        ]
    assert "[tries] > 1.5" in cli("show", "r.json", "--format", "sql", "--dialect", "tsql").stdout
    assert cli("show", "r.json", "--format", "command").stdout.startswith("streamsplit rules ")


@pytest.mark.many_queries
def test_every_engine_draws_the_same_rows(backend, monkeypatch):
    monkeypatch.setattr(sample, "EVENTS_DRAWN", 300)
    monkeypatch.setattr(sample, "OTHERS_DRAWN", 1_200)
    drawn, draw = [], sample.RowReader.sample

    def noted(*arguments):
        rows = draw(*arguments)
        drawn.append([sorted(values.keys) for values in rows.values.values()])
        return rows

    monkeypatch.setattr(sample.RowReader, "sample", noted)
    backend.load(plain(payments())).call(ss.find_rules, "y", "amount")
    ss.find_rules(payments(), "y", "amount")
    assert drawn[0] == drawn[1]


def test_large_row_groups_are_read_by_duckdb(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(choice, "VALUES_FOR_KERNEL", 0)
    monkeypatch.setattr(choice, "_MOST_VALUES_AT_ONCE", 1_000)
    payments().write_parquet(tmp_path / "rows.parquet")
    with caplog.at_level("INFO", "streamsplit"):
        assert ss.find_rules(tmp_path / "rows.parquet", "y", exclude="w")
    assert "reading with duckdb: polars would hold" in caplog.text
