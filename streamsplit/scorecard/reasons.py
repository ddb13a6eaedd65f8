"""Why a feature is left out, in words that name the flag which would keep it.

They are saved with flags, so that the command and Python write the same file.
"""

import re
from collections.abc import Mapping

from streamsplit.errors import DataError, flag, for_caller

_FLAG = re.compile(
    r"(?<= )--(min-iv|max-p|max-correlation|min-leaf|trend|exclude|method|cuts|groups)\b"
)


def spelled(reason: str) -> str:
    """Names the flags in a reason as the caller would write them."""
    return for_caller(_FLAG.sub(lambda found: flag(found[0]), reason))


def p_text(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def one_bin(method: str, least_rows: int | None) -> str:
    small = f", besides those of under {least_rows} rows" if least_rows else ""
    advice = {"mdl": "set --method to optimal", "given": "change its --cuts or --groups"}
    return f"it has one bin{small}; for more, {advice.get(method, 'lower --min-leaf')}"


def low_iv(iv: float, min_iv: float, is_like_noise: bool) -> str:
    also = " and raise --max-p" if is_like_noise else ""
    return f"its IV, {iv:.4f}, is under {min_iv:g}; to keep it, lower --min-iv{also}"


def like_noise(iv: float, chance: float, level: float) -> str:
    return (
        f"noise could give its IV, {iv:.4f} (p = {chance:.3g}, over {level:.3g}); to keep it, "
        "raise --max-p"
    )


def with_a_turn(reason: str, iv: float) -> str:
    return f"{reason}; or set --trend to one-turn, for an IV of about {iv:.2f}"


def constant() -> str:
    return "its WoE is the same in every row"


def alike(other: str, correlation: float) -> str:
    return (
        f"its WoE correlates with that of {other} ({correlation:.2f}), which has more IV; to keep "
        "it, raise --max-correlation"
    )


def implied(closest: str) -> str:
    return (
        f"its WoE follows from that of features with more IV; to keep it, give {closest} to "
        "--exclude"
    )


def wrong_sign(coefficient: float, closest: str | None) -> str:
    reason = f"its coefficient has the wrong sign ({coefficient:+.3f})"
    if closest is None:
        return reason
    return f"beside the others {reason}; to try it without {closest}, give that to --exclude"


def insignificant(p: float, max_p: float) -> str:
    return f"its coefficient's p-value, {p:.3g}, is over {max_p:g}; to keep it, raise --max-p"


def none_left(left_out: Mapping[str, str]) -> DataError:
    name, reason = next(iter(left_out.items()))
    return DataError(
        f"there is no scorecard: every feature is left out, {name!r} as {spelled(reason)}"
    )
