"""Seeded data for the benchmark: data.py FOLDER SHAPE ROWS makes a file once and names it."""

import sys
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

_PIECE = 1 << 20
# The best split of a normal x then gains about 0.05 bits, as on real data.
_WEAK_SLOPE = 0.7
_WIDTHS = {"wide": 20, "500 columns": 500, "5 columns": 5, "2,000 columns": 2_000}
# In the second period, a fifth of these rows' good loans turn late.
PLANTED = "region = 'region 3' AND age <= 40"


def _linked(random, z, slope=2.0):
    """A class that turns from 0 to 1 as z passes 0.5."""
    return (random.random(len(z)) < 1 / (1 + np.exp(slope * (0.5 - z)))).astype(np.int8)


def _words(name, size, codes):
    return pa.array([f"{name} {number}" for number in range(size)]).take(codes)


def realistic(random, size):
    """Shaped like a table of loans. The first eight features matter, and the rest do not."""
    z = random.normal(size=(5, size))
    age, region = random.integers(18, 80, size, np.int16), random.integers(0, 7, size)
    shop, online = random.zipf(1.2, size) % 500, random.random(size) < 0.3
    arrears = np.where(z[2] > 1.3, np.exp(4 + z[3]).round(2), 0.0)
    risk = 0.8 * z[0] + 0.3 * z[1] + 0.3 * z[4] + 0.9 * (arrears > 0) + (45 - age) / 60
    risk += 0.1 * region + 0.1 * (shop % 5) + 0.3 * online - 3.3
    return {
        "score": 600 - 80 * z[0],
        "amount": pa.array(np.exp(9 + z[1]).astype(np.int64), mask=random.random(size) < 0.05),
        "arrears": arrears,
        "rate": (0.1 + 0.02 * z[4]).astype(np.float32),
        "age": age,
        "region": _words("region", 7, region),
        "shop": _words("shop", 500, shop),
        "online": online,
        "noise": random.random(size),
        "children": random.integers(0, 6, size, np.int8),
        "term": random.integers(1, 8, size, np.int32) * 12,
        "fee": pa.array(random.integers(100, 50_000, size), mask=random.random(size) < 0.2),
        "opened": pa.array(random.integers(18_000, 20_000, size, np.int32), pa.date32()),
        "seen": pa.array(random.integers(1.7e15, 1.73e15, size), pa.timestamp("us")),
        "purpose": _words("purpose", 14, random.integers(0, 14, size)),
        "y": pa.array(["good", "late"]).take((random.logistic(size=size) < risk).astype(np.int8)),
    }


def columns(shape, random, start, size, rows):
    if shape == "realistic":
        return realistic(random, size)
    z = random.normal(size=size)
    if shape == "notes":
        notes = [f"{number:06} {'note ' * 1_200}" for number in range(start, start + size)]
        return {"x": z, "note": notes, "y": _linked(random, z)}
    if shape == "sorted":
        share = (np.arange(start, start + size) + 0.5) / rows
        z = np.log(share / (1 - share)) / 1.7
    if shape in _WIDTHS:
        # The first half of the features matter, each less than the one before.
        count = _WIDTHS[shape]
        x = random.normal(size=(count, size))
        signal = 0.8 ** np.arange(count // 2) @ x[: count // 2]
        return {**{f"x{i}": values for i, values in enumerate(x)}, "y": _linked(random, signal)}
    x, y, more = z, _linked(random, z, _WEAK_SLOPE), {}
    match shape:
        case "log-normal":
            x = np.exp(2 * z)
        case "unrelated":
            x = random.normal(size=size)
        case "uniform":
            x = random.random(size)
        case "numeric":
            y = 100 + 20 / (1 + np.exp(1 - 2 * z)) + random.normal(0, 10, size)
        case "100 classes":
            y = random.integers(0, 100, size, np.int8)
        case "huge":
            x = 1e200 * (1 + random.random(size))
        case "50,000 groups":
            more = {"g": random.integers(0, 50_000, size, dtype=np.int32)}
        case "many groups":
            more = {"g": random.integers(0, 20_000, size, dtype=np.int32)}
        case "20,000 groups":
            more = {"g": np.arange(start, start + size, dtype=np.int32) % (rows // 5)}
        case "1,000 values":
            x = np.floor(1_000 / (1 + np.exp(-1.7 * z)))
        case "clusters":
            x = z + 1e9 * random.integers(-1, 2, size)
        case "30% missing":
            x = pa.array(z, mask=random.random(size) < 0.3)
        case "10 classes":
            y = np.clip(5 + 1.5 * (z + random.normal(size=size)), 0, 9).astype(np.int8)
        case "rare class":
            y = y * (random.random(size) < 0.002)
        case "grouped":
            more = {"g": random.integers(0, 1_000, size, dtype=np.int32)}
        case "csv":
            more = {f"other{i}": random.normal(size=size).round(6) for i in range(3)}
            x = z.round(9)
    return {"x": x, "y": y, **more}


def pieces(shape, rows):
    sizes = {"500 columns": _PIECE // 16, "realistic": 125_000, "hive": 1_000, "one group": rows}
    sizes["notes"] = rows
    random, size = np.random.default_rng(0), sizes.get(shape, _PIECE)
    for start in range(0, rows, size):
        yield pa.table(columns(shape, random, start, min(size, rows - start), rows))


def _write_file(path, shape, tables):
    first = next(tables)
    if shape == "csv":
        with pa.csv.CSVWriter(path, first.schema) as out:
            for table in chain([first], tables):
                out.write_table(table)
        return
    compression = "zstd" if shape in ("realistic", "notes") else "snappy"
    with pq.ParquetWriter(path, first.schema, compression=compression) as out:
        for table in chain([first], tables):
            out.write_table(table, row_group_size=len(table))


def _write_hive(folder, tables):
    for number, table in enumerate(tables):
        (folder / f"day={number}").mkdir(parents=True, exist_ok=True)
        pq.write_table(table, folder / f"day={number}" / "part.parquet")


def _write_delta(folder, tables):
    from deltalake import write_deltalake

    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    write_deltalake(
        folder, pa.RecordBatchReader.from_batches(first.schema, batches), mode="overwrite"
    )


def _write_large_groups(path, realistic_path):
    """The same rows in two row groups."""
    rows = pq.read_table(realistic_path)
    pq.write_table(rows, path, row_group_size=-(-len(rows) // 2), compression="zstd")


def _write_duckdb(path, realistic_path):
    import duckdb

    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE t AS FROM read_parquet(?)", [str(realistic_path)])


def _write_changed(path, realistic_path):
    """The same rows in two periods. `noise` is uniform, and its later digits are as good as new."""
    import duckdb

    period = "1 + CAST(floor(noise * 1e4) AS INTEGER) % 2"
    turns = f"{period} = 2 AND {PLANTED} AND floor(noise * 1e7) % 5 = 0"
    rows = duckdb.read_parquet(str(realistic_path)).project(
        f"* REPLACE (CASE WHEN {turns} THEN 'late' ELSE y END AS y), {period} AS period"
    )
    rows.write_parquet(str(path), compression="zstd")


_COPIES = {
    "realistic, large groups": _write_large_groups,
    "realistic, DuckDB": _write_duckdb,
    "realistic, changed": _write_changed,
}


def file(folder: Path, shape: str, rows: int) -> Path:
    suffixes = {"csv": ".csv", "hive": "", "delta": "", "realistic, DuckDB": ".duckdb"}
    suffix = suffixes.get(shape, ".parquet")
    path = folder / f"{''.join(filter(str.isalnum, shape))}-{rows}{suffix}"
    if not path.exists():
        draft, tables = path.with_suffix(".draft"), pieces(shape, rows)
        if shape in _COPIES:
            _COPIES[shape](draft, file(folder, "realistic", rows))
        elif suffix:
            _write_file(draft, shape, tables)
        else:
            (_write_hive if shape == "hive" else _write_delta)(draft, tables)
        draft.rename(path)
    return path


def judge_input(folder: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    x = random.integers(-(10**9), 10**9, rows, endpoint=True)
    path = folder / f"judge-{rows}.txt"
    pairs = np.column_stack([x, _linked(random, x / 5e8)])
    np.savetxt(path, pairs, fmt="%d", header=str(rows), comments="")
    return path


if __name__ == "__main__":
    folder, shape, rows = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    print(judge_input(folder, rows) if shape == "judge" else file(folder, shape, rows))
