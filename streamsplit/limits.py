"""Sizes past which a call is refused. docs/limits.md states them for users."""

CLASSES = 1_000
CATEGORIES = 100_000
GROUPS = 100_000
FEATURES = 10_000
TREE_DEPTH = 12
# Nodes that are searched in one level of a tree.
TREE_NODES = 4_096
# Groups or categories, times classes: one table of counts must fit in memory.
COUNTS = 10_000_000
# Points of a curve that is held in memory.
CURVE_POINTS = 1_000_000
# The most categories whose subsets are all tried.
ENUMERATED_CATEGORIES = 16
# The most categories whose groupings into bins are all tried. The work triples with each.
GROUPED_CATEGORIES = 12
# Bins of one feature under the method `optimal`.
OPTIMAL_BINS = 100
# Which rules a row matches is counted as the bits of one number.
RULES = 20
RULE_CONDITIONS = 8
# A sample of all of them is held in memory.
RULE_FEATURES = 500
RESAMPLES = 100_000
# Values within a budget that is also for held-out or unlabelled rows. They are held in memory.
BUDGET_VALUES = 5_000_000
# Lines of a check: groups times parts times classes.
CHECKED_PARTS = 1_000_000
# The distinct text of one feature, in local Parquet.
CATEGORY_BYTES = 50_000_000
# The SQL of each reason grows with the square of the features.
REASONS = 20
# From a scorecard's lowest score to its highest. A check counts each.
SCORES = 100_000
