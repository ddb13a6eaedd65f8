import numpy as np

from streamsplit.engines import dense


def test_counts_move_on_before_their_type_overflows(monkeypatch):
    monkeypatch.setattr(dense, "_ROWS_PER_COPY", 100)
    tallies = dense.Tallies(2)
    for _ in range(50):
        tallies.add(np.array([0] * 29 + [1]))
    assert tallies.total().tolist() == [1450, 50]
    assert max(copy.max() for copy in tallies._copies) < 100
