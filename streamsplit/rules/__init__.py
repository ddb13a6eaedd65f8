"""A few short rules that flag an event.

`find.py` has the steps. `sample.py` draws rows, `coding.py` puts each value in a byte, `search.py`
finds rules in those, `refit.py` makes their cuts exact, and `counting.py` counts them.
"""
