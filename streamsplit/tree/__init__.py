"""A greedy tree of exact splits."""
