"""A few short rules that flag an event."""

from typing import Any, Unpack

from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.keywords import public
from streamsplit.model.holdout import validated
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import Names, Settings
from streamsplit.rules.find import best_rules
from streamsplit.rules.model import Rules
from streamsplit.rules.options import MAX_CONDITIONS, MAX_RULES, RulesKeywords, RulesOptions
from streamsplit.rules.reference import leak_in
from streamsplit.stats.leaks import warn_of_leak
from streamsplit.table.opening import chosen_features, open_table


@public
def find_rules(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    max_rules: int = MAX_RULES,
    max_conditions: int = MAX_CONDITIONS,
    **options: Unpack[RulesKeywords],
) -> Rules:
    """Finds a few short rules that flag the `positive` class, by default the last.

    The objective is F1, unless costs, limits or `maximize` set another as in `find_cutoff`. Each
    rule beats chance, and adds at least `min_leaf` rows, 20 by default. The result is falsy if
    there is no such rule, or if the limits cannot be met; then its `reason` says how near it came.
    """
    settings = Settings.of(options)
    requirements = requirements_for_a_fit(settings)
    asked = RulesOptions.of(options, settings, max_rules, max_conditions)
    with open_table(
        source,
        settings,
        target,
        chosen_features(features),
        exclude=exclude,
        amounts=asked.flagging.cost_columns,
        many_rounds=True,
        whole_rows=True,
    ) as opened:
        finding, outcome = best_rules(opened, asked, options.get("positive"))
        if leak := leak_in(finding, outcome):
            warn_of_leak(leak, outcome)
        return validated(Rules(finding, FitInfo.of(opened, outcome)), opened, requirements)
