"""What a formula prefers, as a sentence for a reader who does not know its features."""

from fnmatch import fnmatchcase

from dso_branch.formula.expression import Formula
from dso_branch.formula.simplification import agreement
from dso_branch.runtime.own_features import OWN

_FELT, _MOST = 0.1, 4
"""The least rank correlation with the formula that counts, and the most features that are named."""

PHRASES = {
    "slack frac_product": "are {far from|near} a whole number",
    "sol_frac solfracs": "have a {large|small} fractional part",
    "sol_val": "have a {high|low} LP value",
    "type_0": "{are|are not} binary",
    "type_1": "{are|are not} general integers",
    "type_2": "{are|are not} implied integers",
    "type_3": "{are|are not} continuous",
    "coef*": "have a {high|low} cost",
    "has_?b": "{have|lack} finite bounds",
    "sol_is_at_lb basis_status_0": "{are|are not} at their lower bound",
    "sol_is_at_ub basis_status_2": "{are|are not} at their upper bound",
    "basis_status_1": "{are|are not} basic",
    "basis_status_3": "{are|are not} free and at zero",
    "reduced_cost": "have a {high|low} reduced cost",
    "age": "have been 0 in {many|few} LPs in a row",
    "*inc_val": "have a {high|low} value in the solutions so far",
    "past_mean": "had a {high|low} value in earlier solutions",
    "past_distance": "lie {far from|near} their value in earlier solutions",
    "past_spread": "varied {much|little} between earlier solutions",
    "past_*": "had {high|low} pseudocosts in earlier solves",
    "ps_ratio": "have moved the bound more when branched {up|down}",
    "ps_reliability": "have been branched on {often|seldom}",
    "ps_*": "have {high|low} pseudocosts",
    "*_infeas cutoff_score": "have {often|seldom} led to a pruned child",
    "conflict_score": "appear in {many|few} conflicts",
    "inference_score": "imply {many|few} other bounds",
    "nnzrs": "appear in {many|few} rows",
    "*cdeg_var": "appear in rows of {unequal|equal} length",
    "cdeg_*_ratio": "appear in rows that have {grown|shrunk} since the root",
    "*cdeg_*": "appear in {long|short} rows",
    "root_ncoefs_count": "have {many|few} negative coefficients",
    "root_pcoefs_count": "have {many|few} positive coefficients",
    "root_?coefs_var": "have {unequal|equal} coefficients",
    "root_ncoefs_*": "have {small|large} negative coefficients",
    "root_pcoefs_*": "have {large|small} positive coefficients",
    "?rhs_ratio_*": "have {high|low} coefficients beside their rows' sides",
    "ota_*": "weigh {much|little} beside the other variables of their rows",
    "acons_nb[123] tight_share": "appear in {many|few} tight rows",
    "acons_var?": "weigh {unequally|equally} in their tight rows",
    "acons_*4 dual_rest dual_share": "appear in rows with {high|low} dual values",
    "acons_*": "weigh {much|little} in their tight rows",
    "dual_spread": "have their price spread over {many|few} rows",
    "*stiffness": "have {few|many} cheap substitutes in their rows",
    "rival_value": "compete with {many|few} variables of the LP solution",
    "rival_cost": "compete with {much|little} of the LP solution's cost",
    "basis_step": "disturb the LP solution {little|much} when moved",
    "pivot_down": "are {dear|cheap} to round down, by the simplex tableau",
    "pivot_up": "are {dear|cheap} to round up, by the simplex tableau",
    "basis_gain pivot_gain": "promise a {large|small} rise of the bound in the first dual pivots",
}
"""For a high and a low value. The first pattern that fits a feature holds."""


def preference(formula: Formula) -> str:
    """The strongest first, as far as the formula alone shows: it takes the features to vary independently."""
    pulls = {name: agreement(formula, Formula((name,))) for name in formula.features}
    felt = sorted((name for name in pulls if abs(pulls[name]) >= _FELT), key=lambda name: -abs(pulls[name]))
    phrases: dict[str, str] = {}
    for name in felt:
        start, _, rest = (template := _template(name)).partition("{")
        words, _, end = rest.partition("}")
        phrases.setdefault(template, start + words.split("|")[pulls[name] < 0] + end)
    if not phrases:
        return "None of its features favours a variable by being high or low alone."
    *others, last = [*phrases.values()][:_MOST]
    return f"It prefers variables that {''.join(f'{each}, ' for each in others)}{'and ' * bool(others)}{last}."


def _template(feature: str) -> str:
    fitting = (text for patterns, text in PHRASES.items() if any(fnmatchcase(feature, p) for p in patterns.split()))
    return f"have a {{high|low}} {feature}" if feature in OWN else next(fitting)
