"""How much a round may ask for. These numbers change speed and memory, never an answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """The sizes of a round on one kind of engine."""

    sample: int
    """Rows sampled to shape the bucket map."""
    first_buckets: int
    """The usual buckets for one search in round one; more would fall out of the CPU cache."""
    sums: int
    """What a round aims for: buckets times sums in each, over all its slots and features."""
    values: int
    """Go to distinct values once no more than this many can be left."""
    small: int
    """Up to this many rows, skip pruning."""
    most_sums: int = 1 << 20
    """The limit on the sums of a round. A sum costs about 200 bytes by the time it is scored."""
    held: int = 1 << 18
    """The most rows of one feature's aggregate that are fetched whole, instead of pruning."""
    batch: int = 1 << 16
    """Rows scored at a time."""
    features: int = 32
    """Features that share a scan."""
    least_bits: int = 4
    """A round aims to divide each window into at least 2**least_bits buckets."""
    values_for_an_edge: int = 8
    """Where an edge is wanted in every so many values, reading them all beats more rounds."""
    stored_level: int = 0
    """Up to this level the engine holds the buckets, and so need not look at values."""
    reads_ahead: bool = False
    """Whether a round of finer buckets also fetches the likeliest values, to save the last scan."""


LOCAL = Budget(sample=1 << 15, first_buckets=1 << 14, sums=1 << 19, values=1 << 19, small=100_000)
# Rows that cross a wire and a Python driver cost far more.
REMOTE = Budget(
    sample=8_000,
    first_buckets=1 << 13,
    sums=1 << 15,
    values=50_000,
    small=20_000,
    held=12_500,
    values_for_an_edge=256,
    reads_ahead=True,
)
