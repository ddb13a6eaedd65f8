"""Parquet files, on disk or in S3."""
