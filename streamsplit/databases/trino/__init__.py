"""Trino, and the catalogs that it reaches."""
