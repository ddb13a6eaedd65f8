"""Opens any saved model."""

from typing import Any

import streamsplit
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.features import FEATURES
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import read_model, require
from streamsplit.modelfile.header import model_tag
from streamsplit.options import PathLike
from streamsplit.values.dialects import DUCKDB


def load(path: PathLike, dialect: str | None = None) -> Model:
    """Reads any model that was saved as JSON.

    Every field that is used is checked, and nothing in the file is run. With `dialect`, its SQL is
    in that one and not in the one that it was saved with.
    """
    name = None if dialect is None else chosen_dialect(dialect, DUCKDB).name

    def in_dialect(fields: Any) -> Model:
        for entry in (fields if isinstance(fields, list) else [fields]) if name else ():
            require(isinstance(entry, dict), "it is no JSON object")
            entry["dialect"] = name
        return _build(fields)

    return read_model(path, "model", in_dialect)


def _build(fields: Any) -> Model:
    if isinstance(fields, list):
        return streamsplit.Cutoffs.from_dict(fields)
    tag = model_tag(fields)
    # Only the class whose name is the tag is imported.
    names = {name.lower(): name for feature in FEATURES for name in feature.models}
    require(tag in names, f"{tag!a:.40} is no kind of model")
    kind: type[Model] = getattr(streamsplit, names[tag])
    return kind.from_dict(fields)
