"""A data set as Spark scans it."""

import re
from collections import defaultdict
from functools import reduce
from typing import Any

from streamsplit.databases.spark.dialect import SPARK
from streamsplit.databases.spark.engine import SparkEngine, name_of, translated_errors
from streamsplit.databases.spark.session import session_for
from streamsplit.errors import DataError
from streamsplit.runtime.workspace import Workspace
from streamsplit.sources.parquet.dataset import DataSet, Shape
from streamsplit.sources.stores import FilePart
from streamsplit.values.types import ValueType, tick_ratio


def can_hold(value_type: ValueType) -> bool:
    is_fine = value_type.family == "timestamp" and value_type.tick == "ns"
    return not is_fine and value_type.family != "time" and (value_type.precision or 0) <= 38


def suits_spark(data: DataSet) -> bool:
    """Tells whether Spark can read the files. It refuses a whole one for a type that it lacks."""
    for shape in data.shapes:
        fields = shape.schema.fields
        if len({field.name.casefold() for field in fields}) < len(fields):
            return False
        if not all(f.is_plain and not f.is_unsure and can_hold(f.type) for f in fields):
            return False
    return True


def check_types(data: DataSet) -> None:
    for column in data.columns:
        if not can_hold(column.type):
            what = "times of day" if column.type.family == "time" else "nanoseconds"
            raise DataError(f"Spark cannot read the {what} in {column.name!r}; use another engine")


def spark_engine(data: DataSet, workspace: Workspace) -> SparkEngine:
    session = session_for(None, workspace)
    frames = []
    with translated_errors():
        for shape in data.shapes:
            names = [column.name for column in data.from_folders(shape)]
            alike = defaultdict(list)
            for part in shape.parts:
                alike[tuple(map(part.partition.get, names))].append(part)
            frames += [_scan(session, data, shape, parts) for parts in alike.values()]
        frame = reduce(lambda one, other: one.union(other), frames)
        return SparkEngine(
            frame.toDF(*(c.alias for c in data.columns)), data.columns, reads_files=True
        )


def _scan(session: Any, data: DataSet, shape: Shape, parts: list[FilePart]) -> Any:
    fields = []
    for column in data.columns:
        stored = data.stored(shape, column)
        partition = data.partitions.get(column.name)
        plain = partition.of(parts[0]) if partition else None
        value = "NULL" if plain is None else SPARK.literal(column.type, plain)
        if stored:
            value = f"field{stored[0]}"
            if column.type.family == "duration":
                value += " * {} DIV {}".format(*tick_ratio(stored[1].type, column.type))
        name = name_of(column.type)
        fields.append(f"CAST({value} AS {name})" if name else value)
    paths = [re.sub(r"([*?\[\]{}\\])", r"\\\1", part.path) for part in parts]
    scan = session.read.option("recursiveFileLookup", "true").parquet(*paths)
    return scan.toDF(*(f"field{i}" for i in range(len(shape.schema.fields)))).selectExpr(*fields)


def open_files(data: DataSet, workspace: Workspace) -> SparkEngine | None:
    """Opens the files on Spark, or returns None if it cannot read them until they are copied."""
    check_types(data)
    return spark_engine(data, workspace) if data.by_alias or suits_spark(data) else None
