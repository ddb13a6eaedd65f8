"""Keys and measures in every combination, against counting in plain Python."""

import math
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import streamsplit as ss
from streamsplit.engines.polars import counters, grouping
from streamsplit.options import Settings
from streamsplit.search.request import NO_PART, Part, Value
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab, stream_totals
from streamsplit.table.opening import open_table
from streamsplit.values.conditions import Condition, Fork

RANDOM = np.random.default_rng(1)
DATA = {
    "a": [[None, *range(9)][i] for i in RANDOM.integers(0, 10, 600)],
    "b": RANDOM.integers(0, 9, 600).tolist(),
    "v": [[None, -1.5, 0.25, 3.0, 7.75][i] for i in RANDOM.integers(0, 5, 600)],
    "w": (RANDOM.integers(0, 4, 600) / 2).tolist(),
    "y": [[None, "no", "yes"][i] for i in RANDOM.integers(0, 3, 600)],
}
ROWS = [dict(zip(DATA, row, strict=True)) for row in zip(*DATA.values(), strict=True)]


@pytest.fixture
def table(backend):
    loaded = backend.load(pa.table(DATA))
    with open_table(loaded.source, Settings(**loaded.options), "y", None) as opened:
        yield opened


def cut_at(column, threshold):
    low, high = Condition(column, at_most=threshold), Condition(column, above=threshold)
    return Fork(((low, 0), (high, 1), (Condition.only_missing(column), None)))


def side(value, threshold):
    return NO_PART if value is None else int(value > threshold)


def listed(key):
    return [None if lacks else value for value, lacks in zip(key.values, key.missing, strict=True)]


def test_each_route_is_counted_by_itself_beside_the_joint_ones(table):
    a, b, v, _ = table.features
    routes = [cut_at(a, 3), cut_at(b, 5), 2, None]
    request = CrosstabRequest(keys=[table.target], routes=routes, joint=[cut_at(v, 1.0)], most=999)
    crosstab = count_crosstab(table.engine, request)
    keys = zip(
        crosstab.route, crosstab.part, crosstab.joint[0], listed(crosstab.keys[0]), strict=True
    )
    assert dict(zip(keys, crosstab.rows, strict=True)) == Counter(
        (number, part, side(row["v"], 1), row["y"])
        for row in ROWS
        for number, part in enumerate([side(row["a"], 3), side(row["b"], 5), 2, NO_PART])
    )
    assert (
        len(count_crosstab(table.engine, CrosstabRequest(keys=[a], routes=routes, most=7)).rows)
        == 7
    )


def test_routes_with_no_other_key_and_no_keys_at_all(table):
    a, b, *_ = table.features
    crosstab = count_crosstab(
        table.engine, CrosstabRequest(keys=[], routes=[cut_at(b, 2), 0], most=9)
    )
    found = dict(zip(zip(crosstab.route, crosstab.part, strict=True), crosstab.rows, strict=True))
    assert found == Counter((0, side(row["b"], 2)) for row in ROWS) + Counter({(1, 0): 600})
    assert count_crosstab(table.engine, CrosstabRequest(keys=[], most=1)).rows.tolist() == [600]
    nothing = CrosstabRequest(keys=[], tests=[Condition(a, above=99)], most=1)
    assert count_crosstab(table.engine, nothing).rows.tolist() == []


def test_summaries_are_weighted_and_centred_on_each_part(table):
    _, b, v, w = table.features
    centres = [0.5, 2.0]
    request = CrosstabRequest(
        keys=[], routes=[cut_at(b, 4)], weight=w, measured=[v], centres=centres, most=9
    )
    crosstab = count_crosstab(table.engine, request)
    assert sorted(crosstab.part) == [0, 1]
    for line, part in enumerate(crosstab.part):
        rows = [row for row in ROWS if side(row["b"], 4) == part and row["w"]]
        pairs = [(row["w"], row["v"] - centres[part]) for row in rows if row["v"] is not None]
        found = crosstab.measured[0][line]
        assert found.total == math.fsum(w * r for w, r in pairs)
        assert found.squares == math.fsum(w * r * r for w, r in pairs)
        assert found.invalid == len(rows) - len(pairs)
        assert (found.least, found.greatest) == (-1.5 - centres[part], 7.75 - centres[part])
        weights = crosstab.weights[line]
        assert weights.total == sum(row["w"] for row in rows)
        assert (weights.least, weights.least_positive, weights.fraction) == (0, 0.5, 0.5)


def test_many_routes_stream_jointly_even_when_they_spill(table, monkeypatch):
    monkeypatch.setattr(grouping, "ROWS_IN_MEMORY", 20)
    a, b, _, w = table.features
    cuts = [(column, threshold) for column in (a, b) for threshold in range(8)]
    found = []

    def take(lines):
        found.extend(zip(zip(*map(listed, lines.keys), strict=True), lines.sums[0], strict=True))

    keys = [*(Part(cut_at(*cut)) for cut in cuts), Value(table.target)]
    stream_totals(table.engine, keys, w, take)
    expected = defaultdict(float)
    for row in ROWS:
        parts = (None if row[c.name] is None else row[c.name] > at for c, at in cuts)
        expected[(*parts, row["y"])] += row["w"]
    assert len(found) == len(expected)
    assert dict(found) == expected


def test_no_polars_query_runs_while_a_worker_is_held(people, monkeypatch):
    pytest.importorskip("streamsplit.engines.kernel", reason="there was no C compiler")
    monkeypatch.delenv("STREAMSPLIT_NO_KERNEL", raising=False)
    holders, lent, queries = set(), [], []
    lend, collect = counters.TableLender.one, pl.LazyFrame.collect

    @contextmanager
    def watched_worker(workers):
        with lend(workers) as worker:
            lent.append(worker)
            holders.add(threading.get_ident())
            yield worker
            holders.remove(threading.get_ident())

    def watched_query(frame, *arguments, **options):
        queries.append(threading.get_ident() in holders)
        return collect(frame, *arguments, **options)

    monkeypatch.setattr(counters.TableLender, "one", watched_worker)
    monkeypatch.setattr(pl.LazyFrame, "collect", watched_query)
    monkeypatch.setattr(counters, "_MOST_VALUE_SUMS", 60)
    for strategy in ("auto", "prune", "full"):
        ss.rank_features(people, "y", engine="polars", strategy=strategy)
    assert lent and queries and not any(queries)
