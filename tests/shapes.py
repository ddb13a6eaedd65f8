"""Data on which a pruned search is most likely to go wrong."""

import numpy as np
import pyarrow as pa

ROWS = 6_000


def hard_shapes(rows=ROWS):
    """Each is a table with the options to search it with."""
    random = np.random.default_rng(1)
    z, coin = random.normal(size=rows), random.random(rows)
    linked = (z + random.normal(size=rows) > 0.4).astype(int)
    unrelated = random.integers(0, 2, rows)
    order = np.argsort(z)
    spread = (z * 3 + random.normal(size=rows)).round().astype(int)
    shapes = {
        "normal": (z, linked),
        "log-normal": (np.exp(6 * z), linked),
        "unrelated": (z, unrelated),
        "sorted": (z[order], linked[order]),
        "far-apart clusters": (z + 1e12 * random.integers(-1, 2, rows), linked),
        "no spread": (np.where(coin < 0.98, 0.0, z), linked),
        "infinities": (np.where(abs(z) > 1.5, np.copysign(np.inf, z), z), linked),
        "extreme sizes": (np.sign(z) * 10.0 ** random.uniform(-300, 300, rows), linked),
        "integers sharing a double": (2**62 + (z * 300).astype(np.int64), linked),
        "missing goes left": (pa.array(z, mask=(coin < 0.3) & (linked == 0)), linked),
        "missing alone wins": (pa.array(z, mask=(coin < 0.9) & (unrelated == 0)), unrelated),
        "min_leaf inside a run": (z, (z > 2).astype(int), {"min_leaf": rows // 3}),
        "min_leaf leaves nothing": (z, linked, {"min_leaf": rows // 2 + 1}),
        "rare class": (z, (coin < 0.004).astype(int), {"criterion": "misclassification"}),
        "alternating": (np.arange(rows), np.arange(rows) % 2),
        "mirrored tie": (np.arange(rows), np.arange(rows) * 3 // rows % 2, {"criterion": "gini"}),
        "one class": (z, np.zeros(rows, int)),
        "many classes": (z, spread),
        "very many classes": (z, spread * 8 + random.integers(0, 8, rows)),
        "fractional weights": (z, linked, {"weight": "w"}),
        "class that the sample misses": (z, np.where(np.arange(rows) == 1234, 7, linked)),
    }
    return {
        name: (pa.table({"x": x, "y": y, "w": coin}), options[0] if options else {})
        for name, (x, y, *options) in shapes.items()
    }
