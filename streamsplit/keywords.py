"""Shows and checks the keywords that a public function takes as `**options`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar, get_args

from streamsplit.errors import RequirementError, UsageError
from streamsplit.options import Settings
from streamsplit.origin import Origin, noted_origins

P = ParamSpec("P")
T = TypeVar("T")

FOR_ARRAYS = (
    "for arrays (X, y) and sample weights, use ExactTreeClassifier, ExactTreeRegressor or "
    "WoeEncoder from streamsplit.sklearn"
)
_NAMING_A_COLUMN = ("feature", "target", "weight", "cost_fp", "cost_fn", "per")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Wraps a function that ends in `**options: Unpack[...]`, so `help()` lists each keyword.

    Its result also learns the arguments, and which tables were read for it.
    """
    signature = _spelled_out(inspect.signature(function))

    @functools.wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> T:
        _refuse_unknown(keywords, signature)
        arguments = dict(zip(signature.parameters, args, strict=False)) | keywords
        _refuse_arrays(arguments)
        _refuse_text_for_a_switch(arguments, signature)
        with noted_origins() as origins:
            try:
                result = function(*args, **keywords)
            except RequirementError as error:
                _tell(error.model, arguments, origins)
                raise
        _tell(result, arguments, origins)
        return result

    vars(checked)["__signature__"] = signature
    return checked


def _tell(result: Any, arguments: Mapping[str, Any], origins: list[Origin]) -> None:
    if hasattr(type(result), "remember_call"):
        result.remember_call(arguments, origins)


def _spelled_out(signature: inspect.Signature) -> inspect.Signature:
    *named, options = signature.parameters.values()
    [typed_dict] = get_args(options.annotation)
    keywords = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(Settings, name, None),
            annotation=annotation,
        )
        for name, annotation in typed_dict.__annotations__.items()
    ]
    return signature.replace(parameters=named + keywords)


def _refuse_unknown(keywords: Mapping[str, Any], signature: inspect.Signature) -> None:
    for name in keywords:
        if name in signature.parameters:
            continue
        if name == "by":
            raise UsageError(
                "this function takes no groups; best_splits, find_cutoffs and impurity_table do"
            )
        listed = ", ".join(sorted(set(signature.parameters) - {"self"}))
        raise UsageError(f"unknown option {name!r}; the options are {listed}")


def _refuse_arrays(arguments: Mapping[str, Any]) -> None:
    for keyword in _NAMING_A_COLUMN:
        value = arguments.get(keyword)
        if hasattr(value, "__len__") and not isinstance(value, str):
            raise UsageError(
                f"{keyword} takes the name of one column of the source, not a "
                f"{type(value).__name__}; {FOR_ARRAYS}"
            )


def _refuse_text_for_a_switch(arguments: Mapping[str, Any], signature: inspect.Signature) -> None:
    """Refuses "false" and the like, which Python takes for true."""
    for name, value in arguments.items():
        if isinstance(value, str) and signature.parameters[name].annotation in (bool, bool | None):
            raise UsageError(f"{name} is True or False, not the text {value!r}")
