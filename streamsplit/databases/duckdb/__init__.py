"""DuckDB as a database. Its engine is in `engines/sql/`, because that also counts files."""
