import numpy as np

from streamsplit.engines import dense


def test_counts_move_on_before_their_type_overflows(monkeypatch):
    monkeypatch.setattr(dense, "_ROWS_PER_COPY", 100)
    tallies = dense.Tallies(2)
    for _ in range(50):
        tallies.add(np.array([0] * 29 + [1]))
    assert tallies.total().tolist() == [1450, 50]
    assert max(copy.max() for copy in tallies._copies) < 100


def test_a_place_is_claimed_once():
    """Other threads read the table meanwhile, and would count rows under a passing value."""
    written = []

    class Watched(np.ndarray):
        def __setitem__(self, places, values):
            written.extend(places)
            super().__setitem__(places, values)

    counter, values = dense.ValueCounter(bits=3, columns=1), np.arange(100) % 50
    counter._values = counter._values.view(Watched)
    missed = [counter.add(values, np.zeros(100, np.int8), None) for _ in range(2)]
    assert sorted(written) == list(range(1, 8))
    counted, _, counts = counter.result()
    every = [*np.repeat(counted, counts.astype(int)), *values[np.concatenate(missed)]]
    assert sorted(every) == sorted([*values, *values])
