"""Data that is already in Python: polars, pandas and Arrow frames, and mappings."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines import arrays
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, UsageError, first_line
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, to_read
from streamsplit.values.types import EXACT_IN_DOUBLE, Column, ValueType

if TYPE_CHECKING:
    import polars as pl


def is_a(value: object, module: str, *names: str) -> bool:
    """Recognises a library's object without importing the library."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in names))


class FrameSource:
    def __init__(self, data: Any, settings: Settings, workspace: Workspace) -> None:
        self._settings, self._workspace = settings, workspace
        self._columns: list[Any] = []
        self._frame: Any = None
        if isinstance(data, Mapping) or is_a(data, "pandas", "DataFrame"):
            self.names = [str(name) for name in data]
            self._columns = [column for _, column in data.items()]
        elif is_a(data, "pyarrow", "Table", "RecordBatch"):
            self.names, self._columns = data.column_names, data.columns
        elif is_a(data, "polars", "DataFrame", "LazyFrame") or hasattr(data, "__arrow_c_stream__"):
            import polars as pl

            from streamsplit.runtime.polars_queries import Query

            self._frame = (
                data if isinstance(data, pl.LazyFrame | pl.DataFrame) else pl.DataFrame(data)
            )
            self.names = Query().run(self._frame.collect_schema).names()
        else:
            raise UsageError(
                f"cannot read a {type(data).__name__}; give paths, a data frame, a database "
                "connection or a mapping of column names to sequences"
            )

    def open(self, needs: Needs) -> Engine:
        settings = self._settings
        indices = to_read(self.names, needs, settings.where)
        if self._columns and settings.engine == "auto" and not settings.where:
            plain = [self._columns[index] for index in indices]
            if all(map(_is_small_array, plain)) and len({len(array) for array in plain}) == 1:
                typed = {
                    Column(self.names[index], index, ValueType.parse(array.dtype.name)): array
                    for index, array in zip(indices, plain, strict=True)
                }
                return arrays.ArrayEngine(typed, lambda: self._open_general(indices))
        return self._open_general(indices)

    def _open_general(self, indices: list[int]) -> Engine:
        import polars as pl

        from streamsplit.sources.parquet.scans import polars_engine
        from streamsplit.values.polars import type_of

        problems: dict[int, str] = {}
        frame = self._frame if self._frame is not None else self._converted(indices, problems)
        rows = len(frame) if isinstance(frame, pl.DataFrame) else None
        lazy = frame.lazy().select(pl.nth(indices)) if self._frame is not None else frame.lazy()
        columns = [
            Column(self.names[index], index, type_of(dtype), problems.get(index))
            for index, dtype in zip(indices, lazy.collect_schema().dtypes(), strict=True)
        ]
        settings, workspace = self._settings, self._workspace
        if settings.engine == "polars" or (settings.engine == "auto" and not workspace.limited):
            return polars_engine(lazy, columns, settings.where, rows, workspace)
        from streamsplit.engines.polars.engine import PolarsEngine

        return restage(PolarsEngine(lazy, columns, None, rows), settings, workspace, settings.where)

    def _converted(self, indices: list[int], problems: dict[int, str]) -> "pl.DataFrame":
        import polars as pl

        series = {}
        for index in indices:
            values = self._columns[index]
            if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
                raise UsageError(f"column {self.names[index]!r} is not a sequence")
            try:
                series[str(index)] = _series(values)
            except (
                TypeError,
                ValueError,
                OverflowError,
                RuntimeError,
                pl.exceptions.PolarsError,
            ) as error:
                problems[index] = f"has values of no one type ({first_line(error)})"
                series[str(index)] = pl.repeat(None, len(values), eager=True)
        lengths = {self.names[int(index)]: len(values) for index, values in series.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(f"the columns differ in length: {lengths}")
        return pl.DataFrame(series)


def _is_small_array(values: object) -> bool:
    return (
        type(values) is np.ndarray
        and values.ndim == 1
        and 0 < len(values) <= arrays.MOST_ROWS
        and values.dtype.name in ("int8", "int16", "int32", "int64", "float32", "float64")
    )


def _series(values: Any) -> "pl.Series":
    import polars as pl

    if isinstance(values, pl.Series):
        return values
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return pl.Series(values)
    if is_a(values, "pandas", "Series", "Index", "Categorical"):
        if str(values.dtype) == "category":
            values = np.asarray(values.astype(object))
        elif values.dtype == object or (
            isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb"
        ):
            values = values.to_numpy()
        elif "pyarrow" in sys.modules:
            return pl.Series(values)
        else:
            values = values.to_numpy(dtype=object)
    if is_a(values, "numpy.ma", "MaskedArray"):
        return _series(values.data).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in ("s", "m", "h"):
            values = values.astype(f"{values.dtype.kind}8[ms]")
        return pl.Series(values)
    return _from_objects(np.fromiter(values, object, len(values)))


def _from_objects(cells: Any) -> "pl.Series":
    """The type is decided on every value: polars would go by the first and cut the rest to fit."""
    import polars as pl

    pandas = sys.modules.get("pandas")
    missing = pandas.isna(cells) if pandas else np.equal(cells, np.array(None)) | (cells != cells)
    cells = np.where(missing, np.array(None), cells)
    present = cells[~missing]
    kinds = set(map(type, present))
    if kinds and kinds <= {np.datetime64, np.timedelta64}:
        return _series(np.array(cells.tolist(), dtype=np.array(present.tolist()).dtype))
    if pandas and kinds & {pandas.Timestamp, pandas.Timedelta} and "pyarrow" in sys.modules:
        return pl.Series(pandas.Series(cells.tolist()))
    if kinds and kinds <= {bool, np.bool_}:
        return pl.Series(cells.tolist(), dtype=pl.Boolean, strict=False)
    if kinds and all(issubclass(kind, Integral) for kind in kinds):
        fits = present.min() >= -(2**63) and present.max() < 2**63
        return pl.Series(cells.tolist(), dtype=pl.Int64 if fits else pl.Int128)
    if kinds and all(issubclass(kind, Real) for kind in kinds):
        big = present[np.abs(present) > EXACT_IN_DOUBLE]
        if (big.astype(float).astype(object) != big).any():
            raise ValueError("floats, and integers too big for a float")
        return pl.Series(cells.astype(float))
    if Decimal in kinds and kinds <= {Decimal, int}:
        cells[~missing] = np.frompyfunc(Decimal, 1, 1)(present)
    elif len(kinds - {np.str_}) > 1:
        raise TypeError(" and ".join(sorted(kind.__name__ for kind in kinds)))
    return pl.Series(cells.tolist())


def restage(engine: Engine, settings: Settings, workspace: Workspace, where: str | None) -> Engine:
    """Hands a table to the engine that the user chose, through temporary Parquet."""
    from streamsplit.runtime.files import write_frames
    from streamsplit.sources.parquet.scans import open_scan, staged

    path = workspace.path(".parquet")
    wide = ValueType("decimal", precision=38, scale=0)
    columns = [
        replace(
            c,
            type=wide
            if c.type.bits > 64
            else replace(c.type, stored_as_integer=c.type.family == "duration"),
        )
        for c in engine.columns
    ]
    write_frames(lambda write: engine.export(engine.columns, write), path, workspace)
    return open_scan(staged(str(path), columns), settings.engine, where, workspace)
