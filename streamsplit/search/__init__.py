"""Counts in, splits out. Nothing here reads data or imports an engine.

Glossary:
- slot: one set of rows that wants its own split: a group, a tree node or an interval.
- counts: a (classes, n) array of doubles, with one column for each of n things.
- mass: rows times impurity. A split's *saving* is the parent's mass less its branches'.
- cell: a range of x that shares one bucket key. At level L a slot has 2**L cells.
- window: a cell that may still hold the best cut.
- edge: the boundary between two neighbouring cells or values. Each is a candidate threshold.
"""
