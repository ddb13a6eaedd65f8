"""What a user may ask of a list of rules, and its checks."""

from dataclasses import dataclass

from streamsplit import limits
from streamsplit.cutoff.options import CutoffOptions, GoalKeywords
from streamsplit.options import CountOptions, ModelOptions, Settings, check_number

MAX_RULES = 5
MAX_CONDITIONS = 3
MIN_LEAF = 20

_SET_AN_OBJECTIVE = (
    *("maximize", "cost_fp", "cost_fn"),
    *("min_precision", "min_recall", "min_specificity", "max_flagged"),
)


class RulesKeywords(CountOptions, ModelOptions, GoalKeywords, total=False):
    """The keywords of `find_rules`."""

    min_leaf: float | str | None
    dialect: str | None


@dataclass(frozen=True)
class RulesOptions:
    """What the user wants of the rules."""

    flagging: CutoffOptions
    """The objective and limits, for the rows that any rule flags."""
    max_rules: int
    max_conditions: int

    @staticmethod
    def of(
        keywords: RulesKeywords, settings: Settings, max_rules: int, max_conditions: int
    ) -> "RulesOptions":
        check_number("max_rules", max_rules, 1, limits.RULES, whole=True)
        check_number("max_conditions", max_conditions, 1, limits.RULE_CONDITIONS, whole=True)
        goal = keywords.copy()
        if all(keywords.get(name) is None for name in _SET_AN_OBJECTIVE):
            goal["maximize"] = "f1"
        return RulesOptions(
            CutoffOptions.of(goal, settings),
            max_rules or MAX_RULES,
            max_conditions or MAX_CONDITIONS,
        )
