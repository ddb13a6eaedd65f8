"""DuckDB's SQL is the base from which every other dialect states its differences."""

from streamsplit.values.dialects import DUCKDB

DIALECT = DUCKDB
