"""Data that is already in Python: polars, pandas and Arrow frames, and mappings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines import arrays
from streamsplit.engines.protocol import Engine
from streamsplit.errors import DataError, UsageError, first_line
from streamsplit.keywords import FOR_ARRAYS
from streamsplit.options import Settings
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.base import Needs, Source, is_a, to_read
from streamsplit.sources.choice import Offer, choose_counting
from streamsplit.values.types import Cause, Column, Problem, ValueType

if TYPE_CHECKING:
    import polars as pl


class FrameSource(Source):
    """A frame or a mapping of columns."""

    def __init__(self, data: Any, settings: Settings, workspace: Workspace) -> None:
        self._settings = settings
        self._workspace = workspace
        self._columns: list[Any] = []
        self._frame: Any = None
        if isinstance(data, Mapping) or is_a(data, "pandas", "DataFrame"):
            self.names = [str(name) for name in data]
            self._columns = [column for _, column in data.items()]
        elif is_a(data, "pyarrow", "Table", "RecordBatch"):
            self.names = data.column_names
            self._columns = data.columns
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
                "connection or a mapping of column names to sequences; " + FOR_ARRAYS
            )

    def open(self, needs: Needs) -> Engine:
        settings = self._settings
        indices = to_read(self.names, needs, settings.where)
        plain = [self._columns[index] for index in indices] if self._columns else []

        def open_on(engine: str) -> Engine:
            if engine != "numpy":
                return self._open_general(indices, engine)
            typed = {
                Column(self.names[index], index, ValueType.parse(array.dtype.name)): array
                for index, array in zip(indices, plain, strict=True)
            }
            return arrays.ArrayEngine(typed, lambda: self._open_general(indices, "polars"))

        are_arrays = all(map(_is_small_array, plain)) and len(set(map(len, plain))) == 1
        is_simple = not (settings.na or settings.threads)
        offer = Offer("frame", open_on, is_small_arrays=are_arrays and is_simple)
        return choose_counting(offer, needs, settings, self._workspace)

    def _open_general(self, indices: list[int], engine: str) -> Engine:
        import polars as pl

        from streamsplit.engines.polars.engine import Piece, PolarsEngine
        from streamsplit.runtime.polars_queries import check_can_run
        from streamsplit.sources.parquet.opening import from_polars
        from streamsplit.sources.series import is_categorical
        from streamsplit.values.polars import type_of

        check_can_run()
        problems: dict[int, Problem] = {}
        frame = self._frame if self._frame is not None else self._converted(indices, problems)
        rows = len(frame) if isinstance(frame, pl.DataFrame) else None
        lazy = frame.lazy().select(pl.nth(indices)) if self._frame is not None else frame.lazy()
        columns = []
        fields = []
        for position, (index, dtype) in enumerate(
            zip(indices, lazy.collect_schema().dtypes(), strict=True)
        ):
            categorical = bool(self._columns) and is_categorical(self._columns[index])
            column = Column(
                self.names[index],
                index,
                type_of(dtype),
                problems.get(index),
                categorical=categorical,
            )
            field = pl.nth(position)
            if isinstance(dtype, pl.BaseExtension):
                field = field.ext.storage()
            columns.append(column)
            fields.append(field.alias(column.alias))
        settings = self._settings
        workspace = self._workspace
        reader = PolarsEngine([Piece(lazy.select(fields), rows)], columns, workspace)
        return from_polars(reader, engine, settings.where, workspace)

    def _converted(self, indices: list[int], problems: dict[int, Problem]) -> "pl.DataFrame":
        import polars as pl

        from streamsplit.sources.series import to_series

        series = {}
        for index in indices:
            values = self._columns[index]
            if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
                raise UsageError(f"column {self.names[index]!r} is not a sequence")
            try:
                series[str(index)] = to_series(values)
            except (
                TypeError,
                ValueError,
                OverflowError,
                RuntimeError,
                pl.exceptions.PolarsError,
            ) as error:
                detail = f"values of no one type ({first_line(error)})"
                problems[index] = Problem(Cause.UNREADABLE, detail)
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
