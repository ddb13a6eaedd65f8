"""Sums in, cuts out. Nothing here reads data or imports an engine.

docs/architecture.md has the glossary. An array named `sums` has one row for each sum that the
target keeps, and one column for each of n things.
"""
