"""All features by name and in their published order."""

from collections.abc import Iterable

from dso_branch.runtime.own_features import OWN
from dso_branch.solver.features import basis, history, matrix, neighbourhood, past, tight_rows, variables  # noqa: F401
from dso_branch.solver.features.definition import GROUPS, Group

SYMB4CO = (
    *("type_0", "type_1", "type_2", "type_3", "coef_normalized", "has_lb", "has_ub", "sol_is_at_lb", "sol_is_at_ub"),
    *("sol_frac", "basis_status_0", "basis_status_1", "basis_status_2", "basis_status_3", "reduced_cost", "age"),
    *("sol_val", "inc_val", "avg_inc_val"),
    *(f"acons_{kind}{weight}" for kind in ("max", "mean", "min", "nb", "sum", "var") for weight in (1, 2, 3, 4)),
    *("cdeg_max", "cdeg_max_ratio", "cdeg_mean", "cdeg_mean_ratio", "cdeg_min", "cdeg_min_ratio", "cdeg_var"),
    *("coefs", "coefs_neg", "coefs_pos", "frac_down_infeas", "frac_up_infeas", "nb_down_infeas", "nb_up_infeas"),
    *("nnzrs", "nrhs_ratio_max", "nrhs_ratio_min"),
    *(f"ota_{signs}_{kind}" for signs in ("nn", "np", "pn", "pp") for kind in ("max", "min")),
    *("prhs_ratio_max", "prhs_ratio_min", "ps_down", "ps_product", "ps_ratio", "ps_sum", "ps_up"),
    *(f"root_cdeg_{kind}" for kind in ("max", "mean", "min", "var")),
    *(f"root_{sign}coefs_{kind}" for sign in "np" for kind in ("count", "max", "mean", "min", "var")),
    *("slack", "solfracs"),
)
"""The 91 features of Symb4CO (ICLR 2024)."""

GROUP_OF: dict[str, Group] = {name: group for group in GROUPS for name in group.meanings}

PAST = tuple(name for name, group in GROUP_OF.items() if group.compute is past.past_solves)
"""Only samples that were collected with a memory have these."""

FEATURES = (*SYMB4CO, *sorted(set(GROUP_OF) - {*SYMB4CO, *PAST}))
"""Stored data names its features, so the positions of those after the 91 may change."""

_PYTHON_COST = 200
"""A guess for the search, since a measured one would differ from run to run. Real solves count the real time."""


class OwnGroup(Group):
    """One feature of the user's. Its `compute` takes a model and variables, and is called from Python."""

    @property
    def name(self) -> str:
        return f"your own {next(iter(self.meanings))}"


def known_features() -> dict[str, Group]:
    """FEATURES, PAST and then the user's own, each with its group."""
    found = {name: GROUP_OF[name] for name in (*FEATURES, *PAST)}
    for name, function in sorted(OWN.items()):
        meaning = (function.__doc__ or "").strip().splitlines()[:1] or ["a Python function of your own"]
        found[name] = OwnGroup(function, {name: meaning[0]}, _PYTHON_COST, False, None, False)
    return found


def groups_for(features: Iterable[str]) -> list[Group]:
    """The native groups that give these features, with those that they need, in the order to compute them."""
    wanted = {GROUP_OF[name].compute for name in features if name not in OWN}
    for group in reversed(GROUPS):
        if group.compute in wanted and group.needs:
            wanted.add(group.needs)
    found = (group for group in GROUPS if group.compute in wanted)
    return sorted(found, key=lambda group: (not group.root, not group.static))


def most_fractional(features: Iterable[str]) -> int:
    """A formula of these features leaves a node with more fractional variables to SCIP. -1 for no limit."""
    return 2000 if any(group.quadratic for group in groups_for(features)) else -1
