"""Counts with no search: impurities, and the aggregate of one feature."""
