"""A comparison as a sentence and two tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.segment import Change, sample_sizes, shares_of
from streamsplit.display.figures import count_text, share_text
from streamsplit.display.view import View

NO_SEGMENT = "No segment stands out."


@dataclass(frozen=True)
class Scale:
    """Shows a comparison's figures in as many digits as the whole difference is known to."""

    is_rate: bool
    decimals: int

    @staticmethod
    def of(finding: ComparisonFinding, whole: Change) -> "Scale":
        is_rate = finding.event is not None
        low, high = whole.interval or (0.0, 0.0)
        size = (high - low) / 2 or abs(whole.mean[0] or whole.mean[1] or 1) / 100
        decimals = 1 - math.floor(math.log10(size * (100 if is_rate else 1)))
        return Scale(is_rate, max(decimals, 1 if is_rate else 0))

    def level(self, mean: float | None) -> str:
        if mean is None:
            return "-"
        return f"{mean:.{self.decimals}%}" if self.is_rate else f"{mean:z,.{self.decimals}f}"

    def change(self, change: float | None) -> str:
        if change is None:
            return "-"
        text = f"{change * (100 if self.is_rate else 1):+,.{self.decimals}f}"
        return text if text.strip("+-0.") else text[1:]

    def interval(self, ends: Sequence[float] | None) -> str:
        return " to ".join(map(self.change, ends or ()))


def subject_of(finding: ComparisonFinding) -> str:
    outcome = finding.fit_info.outcome
    if finding.event is None:
        return f"mean {outcome.column.name}"
    is_a_flag = outcome.classes == (0, 1) and finding.event == 1
    return outcome.column.name if is_a_flag else outcome.class_names[finding.event]


def _is_beyond_chance(change: Change) -> bool:
    return change.interval is not None and not change.interval[0] <= 0 <= change.interval[1]


def headline(finding: ComparisonFinding, whole: Change, segments: Sequence[Change]) -> str:
    subject = subject_of(finding)
    if whole.difference is None:
        lacking = finding.side_texts[whole.mean.index(None)]
        return (
            f"{subject} cannot be compared: no row with {finding.between.name} = {lacking} has it."
        )
    before, after = map(Scale.of(finding, whole).level, whole.mean)
    if _is_beyond_chance(whole):
        moved = f"{subject} {'fell' if whole.difference < 0 else 'rose'} from {before} to {after}"
    else:
        moved = f"{subject} went from {before} to {after}, which may be chance"
    if len(segments) == 1:
        return f"{moved}. {NO_SEGMENT}"
    return f"{moved}; {_cause_text(finding, whole, segments)}."


def _cause_text(finding: ComparisonFinding, whole: Change, segments: Sequence[Change]) -> str:
    """Describes the largest effect: a change of rate, or the change of mix as a whole."""
    effects = _rate_effects(finding, whole, segments)
    mix = whole.mix_effect or 0.0
    if mix and (mover := _moved_segment_text(finding, whole, segments)):
        effects[f"a change of mix, as {mover}"] = mix
    difference = whole.difference or 0.0
    if not effects:
        return "no one segment's change is beyond chance"
    if not _is_beyond_chance(whole):
        largest = max(effects, key=lambda name: abs(effects[name]))
        return f"the largest effect is {largest}"
    largest = max(effects, key=lambda name: effects[name] / difference)
    share = effects[largest] / difference
    if share < 0:
        return f"that is despite {largest}"
    cause = f"{share:.0%} of that" if share < 1.005 else "all of that and more"
    against = [segment for segment in segments if (segment.difference or 0.0) / difference < 0]
    if (whole.rate_effect or 0.0) / difference < -0.05 and any(map(_is_beyond_chance, against)):
        inside = "rose" if difference < 0 else "fell"
        return f"{cause} is {largest}. Within segments, on average, it {inside}"
    return f"{cause} is {largest}"


def _rate_effects(
    finding: ComparisonFinding, whole: Change, segments: Sequence[Change]
) -> dict[str, float]:
    """Returns the rate effects that are worth naming, by their descriptions.

    They are of each segment whose rate surely moved, and each branch of several that all stand out.
    """
    by_leaf = dict(zip(finding.leaves, segments, strict=True))
    effects = {}
    for node, words in list(finding.words_of.items())[1:]:
        below = [by_leaf[leaf] for leaf, _ in node.walk() if leaf in by_leaf]
        rates = [segment.rate_effect or 0.0 for segment in below]
        least = min(abs(segment.difference or 0.0) for segment in below)
        stand_out = len(below) == 1 or least > abs(whole.difference or 0.0)
        if stand_out and all(map(_is_beyond_chance, below)) and min(rates) * max(rates) > 0:
            effects[f"the {'fall' if rates[0] < 0 else 'rise'} in {words}"] = sum(rates)
    return effects


def _moved_segment_text(
    finding: ComparisonFinding, whole: Change, segments: Sequence[Change]
) -> str | None:
    """Describes the segment that matters most, of those whose share moved beyond chance."""
    scatter = sum(1 / size for size in sample_sizes(whole, finding.fit_info.outcome))
    moved = {}
    for name, segment in zip(finding.words, segments, strict=True):
        before, after = shares_of(segment, whole)
        share = (before + after) / 2
        if (after - before) ** 2 > 9 * share * (1 - share) * scatter:
            text = f"{name} went from {share_text(before)} to {share_text(after)} of the rows"
            moved[text] = (segment.mix_effect or 0.0) * (whole.mix_effect or 0.0)
    return max(moved, key=moved.__getitem__, default=None)


def comparison_view(finding: ComparisonFinding, whole: Change, segments: Sequence[Change]) -> View:
    scale = Scale.of(finding, whole)
    outcome = finding.fit_info.outcome
    sides = finding.side_texts
    sizes = [
        f"{side} ({outcome.size_text(rows)})" for side, rows in zip(sides, whole.rows, strict=True)
    ]
    context = f"From {finding.between.name} = {sizes[0]} to {sizes[1]}."
    if scale.is_rate:
        context += " Changes are in percentage points."
    named = [("", "all rows", whole)]
    if len(segments) > 1:
        named[:0] = zip(map(str, range(len(segments))), finding.words, segments, strict=True)
    rows = [
        [
            leaf,
            name,
            *map(scale.level, change.mean),
            scale.change(change.difference),
            scale.interval(change.interval),
        ]
        for leaf, name, change in named
    ]
    headers = ["", "segment", *sides, "change", "95% interval"]
    view = View(headers, rows, [0, 1], [headline(finding, whole, segments), context])
    if len(segments) > 1:
        view.details.append(_effects_view(finding, scale, whole, named))
    return view


def _effects_view(
    finding: ComparisonFinding, scale: Scale, whole: Change, named: list[tuple[str, str, Change]]
) -> View:
    has_shares = _is_beyond_chance(whole)
    rows = []
    for leaf, _, change in named:
        row = [
            leaf or "all",
            count_text(sum(change.rows)),
            *map(share_text, shares_of(change, whole)),
        ]
        row += [scale.change(change.rate_effect), scale.change(change.mix_effect)]
        rows.append(row + [f"{change.effect / (whole.difference or 1):z.0%}"] * has_shares)
    headers = ["", finding.fit_info.outcome.size_word]
    headers += [f"share of {side}" for side in finding.side_texts]
    headers += ["rate effect", "mix effect", *["of the change"] * has_shares]
    above = ["Each segment's part in the change: by its own rate, or by its share of the rows."]
    return View(headers, rows, above=above)
