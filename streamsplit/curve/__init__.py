"""Impurity and gain at each threshold of one feature."""
