"""The fields `id` and `made`: which model this is, and what made it."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import streamsplit
from streamsplit.features import FEATURES
from streamsplit.modelfile.fields import FileFields, decoded, encoded
from streamsplit.origin import Origin
from streamsplit.passwords import masked_sql, without_password
from streamsplit.sources.paths import locations_of
from streamsplit.values.text import harmless, is_unicode

# The file has the target, and `made` the source, as fields of their own.
_NO_OPTIONS = ("source", "target")


class _Made(FileFields):
    """The field `made`. It has no time, so a refit on the same rows gives the same file."""

    version: str
    command: str
    source: list[str]
    snapshot: int | None
    options: dict[str, Any]


def made_by(tag: str, arguments: Mapping[str, Any], origins: Sequence[Origin]) -> dict[str, Any]:
    """Describes the call that made a model of the kind `tag`."""
    source = arguments["source"]
    locations = locations_of(source) or [_object_name(source)]
    options = {
        name: _plain(value)
        for name, value in sorted(arguments.items())
        if name not in _NO_OPTIONS and value is not None
    }
    made = _Made(
        version=streamsplit.__version__,
        command=next(
            command
            for feature in FEATURES
            for command, model in zip(feature.commands, feature.models, strict=False)
            if model.lower() == tag
        ),
        source=[_text(without_password(location)) for location in locations],
        snapshot=origins[0].snapshot if origins else None,
        options={name: value for name, value in options.items() if value != []},
    )
    return encoded(made)


def read_made(fields: Any) -> dict[str, Any] | None:
    """Returns a file's `made`, which one from before 0.2.0 lacks."""
    return encoded(decoded(fields["made"], _Made)) if "made" in fields else None


def made_facts(made: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    """Lists what made a model, for its report."""
    if made is None:
        return []
    facts = [
        ("made by", f"streamsplit {made['version']}, {made['command']}"),
        ("source", ", ".join(made["source"])),
        *[("snapshot", str(made["snapshot"]))] * (made["snapshot"] is not None),
    ]
    for name, value in made["options"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        facts.append((f"option {name}", text))
    return facts


def short_hash(texts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()[:12]


def _object_name(value: Any) -> str:
    package = type(value).__module__.partition(".")[0].lstrip("_")
    return f"<{package}.{type(value).__name__}>".replace("builtins.", "")


def _text(text: str) -> str:
    return text if is_unicode(text) else harmless(text)


def _plain(value: Any) -> Any:
    """Returns an argument as JSON."""
    if isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    if hasattr(value, "made"):
        return f"{_object_name(value)[:-1]} {value.id}>"
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(map(_plain, sorted(value, key=str) if isinstance(value, set) else value))
    return _text(masked_sql(os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)))
