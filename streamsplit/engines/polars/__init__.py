"""The engine that reads with polars."""
