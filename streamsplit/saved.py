"""Opens any saved model."""

from typing import Any

from streamsplit.bins.binning import Binning
from streamsplit.bins.model import Bins
from streamsplit.comparison.model import Comparison
from streamsplit.cutoff.groups import Cutoffs
from streamsplit.cutoff.model import Cutoff
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import one_of, read_model, require, typed
from streamsplit.options import PathLike
from streamsplit.scorecard.model import Scorecard
from streamsplit.tree.model import Tree
from streamsplit.values.dialects import DUCKDB

_READERS = {
    "cutoff": Cutoff.from_dict,
    "bins": Bins.from_dict,
    "binning": Binning.from_dict,
    "comparison": Comparison.from_dict,
    "scorecard": Scorecard.from_dict,
}


def load(path: PathLike, dialect: str | None = None) -> Model:
    """Any model that was saved as JSON.

    Every field that is used is checked, and nothing in the file is run. With `dialect`, its SQL is
    in that one and not in the one that it was saved with.
    """
    name = None if dialect is None else chosen_dialect(dialect, DUCKDB).name

    def in_dialect(fields: Any) -> Model:
        for entry in (fields if isinstance(fields, list) else [fields]) if name else ():
            typed(entry, dict)["dialect"] = name
        return _build(fields)

    return read_model(path, "model", in_dialect)


def _build(fields: Any) -> Model:
    if isinstance(fields, list):
        return Cutoffs.from_dicts(fields)
    is_old = "cuts" in typed(fields, dict) and "format" not in fields
    require(not is_old, "these bins lack their feature's type; make them again with this release")
    if "model" not in fields:
        return Tree.from_dict(fields)
    return _READERS[one_of(fields["model"], list(_READERS), "kind of model")](fields)
