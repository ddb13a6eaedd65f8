"""A comparison as a sentence and two tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streamsplit.comparison.finding import ComparisonFinding
from streamsplit.comparison.proportion import common_proportion
from streamsplit.comparison.segment import Change, sample_sizes, shares_of
from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.display.view import View

NO_SEGMENT = "No segment stands out."
_ALIKE = "As far as these rows tell, all moved by about the same proportion."


@dataclass(frozen=True)
class Scale:
    """Shows a comparison's figures in as many digits as the whole difference is known to."""

    is_rate: bool
    decimals: int

    @staticmethod
    def of(finding: ComparisonFinding, whole: Change) -> "Scale":
        is_rate = finding.event is not None
        low, high = whole.interval or (0.0, 0.0)
        size = (high - low) / 2 or abs(whole.level[0] or whole.level[1] or 1) / 100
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
    if finding.is_total:
        return f"total {outcome.column.name}"
    if finding.per is not None:
        return f"{outcome.column.name} per {finding.per}"
    if finding.event is None:
        return f"mean {outcome.column.name}"
    is_a_flag = outcome.classes == (0, 1) and finding.event == 1
    return outcome.column.name if is_a_flag else outcome.class_names[finding.event]


def size_name(finding: ComparisonFinding) -> str:
    """Names the effect that is not one of rate."""
    return "volume" if finding.is_total else "mix"


def _relative_text(relative: float | None) -> str:
    return "-" if relative is None else f"{relative:+z,.1%}"


def _is_beyond_chance(change: Change) -> bool:
    return change.interval is not None and not change.interval[0] <= 0 <= change.interval[1]


def headline(finding: ComparisonFinding, whole: Change, segments: Sequence[Change]) -> str:
    subject = subject_of(finding)
    if whole.difference is None:
        lacking = finding.side_texts[(whole.per_total or whole.rows).index(0)]
        return (
            f"{subject} cannot be compared: no row with {finding.between.name} = {lacking} has it."
        )
    before, after = map(Scale.of(finding, whole).level, whole.level)
    if _is_beyond_chance(whole):
        moved = f"{subject} {'fell' if whole.difference < 0 else 'rose'} from {before} to {after}"
    else:
        moved = f"{subject} went from {before} to {after}, which may be chance"
    is_proportion = _is_beyond_chance(whole) and (whole.level[0] or 0) > 0
    if finding.is_summed and is_proportion:
        moved += f" ({_relative_text(whole.relative)})"
    if whole.total and finding.days and len(set(finding.days[1])) > 1:
        moved += ", over sides of unequal length"
    if len(segments) == 1:
        # The search for the segments of a total is one for different proportions.
        alike = [_ALIKE] * (finding.is_total and is_proportion and (whole.level[1] or 0) > 0)
        return " ".join([f"{moved}.", NO_SEGMENT, *alike])
    common = common_proportion(segments, bool(finding.days))
    mix = abs(whole.mix_effect or 0.0)
    if common is not None and abs(whole.rate_effect or 0.0) >= mix:
        way = "fell" if common * (whole.level[0] or 0.0) < 0 else "rose"
        shared = f"all segments {way} by about the same proportion, {share_text(abs(common))}"
        return f"{moved}; {shared}, so none is to blame."
    return f"{moved}; {_cause_text(finding, whole, segments, are_alike=common is not None)}."


def _cause_text(
    finding: ComparisonFinding, whole: Change, segments: Sequence[Change], are_alike: bool
) -> str:
    """Describes the largest effect: a change of rate, or the change of mix as a whole."""
    # Where all moved alike and the mix did more, no segment's rate is to blame either.
    effects = {} if are_alike else _rate_effects(finding, whole, segments)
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
    if (
        not whole.total
        and (whole.rate_effect or 0.0) / difference < -0.05
        and any(map(_is_beyond_chance, against))
    ):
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
    usual = _movement(whole)
    if whole.total and (size := sum(abs(s.level[0] or 0.0) for s in segments)):
        # Gains and losses may net to nearly nothing, of which any change is a huge proportion.
        usual = abs(whole.difference or 0.0) / size
    effects = {}
    for node, words in list(finding.words_of.items())[1:]:
        below = [by_leaf[leaf] for leaf, _ in node.walk() if leaf in by_leaf]
        rates = [(s.effect if whole.total else s.rate_effect) or 0.0 for s in below]
        # A large segment whose total only moved with the rest is not the cause.
        moved_more = min(map(_movement, below)) > usual
        stand_out = moved_more or (len(below) == 1 and not whole.total)
        # By day, the search can tell a segment from the rest though its own change is unsure.
        is_sure = all(map(_is_beyond_chance, below)) or bool(finding.days and moved_more)
        if stand_out and is_sure and min(rates) * max(rates) > 0:
            name = f"the {'fall' if rates[0] < 0 else 'rise'} in {words}"
            if sum(s.volume_effect or 0.0 for s in below) / sum(rates) > 0.5:
                name += f", mostly from {'fewer' if _more_rows(below) < 0 else 'more'} rows"
            effects[name] = sum(rates)
        elif len(below) == 1 and below[0].difference is None and rates[0]:
            effects[f"{words}, which has no {finding.per} on one side"] = below[0].effect
    return effects


def _movement(change: Change) -> float:
    """Returns how far some rows moved: in proportion, if it is their total that is compared."""
    if not change.total:
        return abs(change.difference or 0.0)
    return math.inf if change.relative is None else abs(change.relative)


def _more_rows(changes: Sequence[Change]) -> float:
    return sum(change.rows[1] - change.rows[0] for change in changes)


def _moved_segment_text(
    finding: ComparisonFinding, whole: Change, segments: Sequence[Change]
) -> str | None:
    """Describes the segment that matters most, of those whose share moved beyond chance."""
    scatter = sum(1 / size for size in sample_sizes(whole, finding.fit_info.outcome))
    if whole.per_total:
        # The rows do not tell how sure a share of another column is, so only the main cause counts.
        scatter = 0.0 if abs(whole.mix_effect or 0.0) > abs(whole.rate_effect or 0.0) else math.inf
    moved = {}
    for name, segment in zip(finding.words, segments, strict=True):
        before, after = shares_of(segment, whole)
        share = (before + after) / 2
        if (after - before) ** 2 > 9 * share * (1 - share) * scatter:
            shares = f"from {share_text(before)} to {share_text(after)}"
            text = f"{name} went {shares} of {_shared(finding)}"
            moved[text] = (segment.mix_effect or 0.0) * (whole.mix_effect or 0.0)
    return max(moved, key=moved.__getitem__, default=None)


def _shared(finding: ComparisonFinding) -> str:
    """Names what the segments' shares are of."""
    return "the rows" if finding.per is None else finding.per


def days_lines(finding: ComparisonFinding, whole: Change) -> list[str]:
    """Says that this is a table of totals, and what sides of unequal length do to a total."""
    if not finding.days:
        return []
    name, (before, after) = finding.days
    lines = [f"This is a table of totals, so chance is measured from one {name} to the next."]
    if whole.total and before != after:
        each = map(number_text, (whole.total[0] / before, whole.total[1] / after))
        lines.append(
            f"The sides differ in length: {before:,} values of {name}, and {after:,}. For each, "
            f"the total went from {' to '.join(each)}."
        )
    return lines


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
            *map(scale.level, change.level),
            scale.change(change.difference),
            _relative_text(change.relative),
            scale.interval(change.interval),
        ]
        for leaf, name, change in named
    ]
    headers = ["", "segment", *sides, "change", "relative", "95% interval"]
    above = [headline(finding, whole, segments), context]
    # Of a change and its proportion, a narrow table keeps the one that the search went by.
    spare = len(headers) - (3 if finding.is_total else 2)
    view = View(headers, rows, [0, 1], above, optional=[spare])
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
        row += [scale.change(change.rate_effect), scale.change(change.size_effect)]
        rows.append(row + [f"{change.effect / (whole.difference or 1):z.0%}"] * has_shares)
    headers = ["", finding.fit_info.outcome.size_word]
    headers += [f"share of {side}" for side in finding.side_texts]
    headers += ["rate effect", f"{size_name(finding)} effect", *["of the change"] * has_shares]
    ways = f"by its own rate, or by its share of {_shared(finding)}"
    if finding.is_total:
        ways = "by its total for each row, or by its number of rows"
    above = [f"Each segment's part in the change: {ways}."]
    return View(headers, rows, above=above)
