"""How much a round may ask for. These numbers change speed and memory, never an answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    sample: int
    """Rows sampled to shape the bucket key."""
    first_cells: int
    """The most cells for one search in round one; more would fall out of the CPU cache."""
    counts: int
    """Cells times classes in one round, over all its searches."""
    values: int
    """Go to distinct values once no more than this many can be left."""
    small: int
    """Up to this many rows, skip pruning."""
    batch: int = 1 << 16
    """Rows scored at a time."""
    features: int = 24
    """Features that share a scan of a large table."""
    least_bits: int = 4
    """A round divides each window into at least 2**least_bits cells."""


# A Parquet reader holds several row groups of each column that it scans.
LOCAL = Budget(
    sample=1 << 15, first_cells=1 << 15, counts=1 << 19, values=1 << 20, small=100_000, features=5
)
# Rows that cross a wire and a Python driver cost far more.
REMOTE = Budget(sample=8_000, first_cells=1 << 13, counts=1 << 15, values=50_000, small=20_000)
