"""Opens any saved model."""

from typing import Any

from streamsplit.bins.binning import Binning
from streamsplit.bins.model import Bins
from streamsplit.comparison.model import Comparison
from streamsplit.cutoff.groups import Cutoffs
from streamsplit.cutoff.model import Cutoff
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import read_model, require
from streamsplit.modelfile.header import model_tag
from streamsplit.options import PathLike
from streamsplit.scorecard.model import Scorecard
from streamsplit.tree.model import Tree
from streamsplit.values.dialects import DUCKDB

_KINDS: list[type[Model]] = [Tree, Cutoff, Bins, Binning, Comparison, Scorecard]


def load(path: PathLike, dialect: str | None = None) -> Model:
    """Any model that was saved as JSON.

    Every field that is used is checked, and nothing in the file is run. With `dialect`, its SQL is
    in that one and not in the one that it was saved with.
    """
    name = None if dialect is None else chosen_dialect(dialect, DUCKDB).name

    def in_dialect(fields: Any) -> Model:
        for entry in (fields if isinstance(fields, list) else [fields]) if name else ():
            entry["dialect"] = name
        return _build(fields)

    return read_model(path, "model", in_dialect)


def _build(fields: Any) -> Model:
    if isinstance(fields, list):
        return Cutoffs.from_dict(fields)
    tag = model_tag(fields)
    kinds = {kind.model_kind.tag: kind for kind in _KINDS}
    require(tag in kinds, f"{tag!a:.40} is no kind of model")
    return kinds[tag].from_dict(fields)
