import functools

import numpy as np
import pyscipopt
import pytest

from dso_branch.instances.reading.files import read_model
from dso_branch.solver import scip
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.features.catalogue import FEATURES, GROUP_OF, GROUPS, PAST, SYMB4CO
from tests.support import models, plain_features


def with_heuristics(model):
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.DEFAULT)
    return model


def without_propagation(model):
    model.setParams({"propagating/maxroundsroot": 0, "propagating/maxrounds": 0, "constraints/linear/propfreq": -1})
    return model


def with_cuts_below_the_root(model):
    model.setParams({"separating/maxroundsroot": 0, "separating/gomory/freq": 1, "separating/gomorymi/freq": 1})
    return model


def test_the_case_with_row_constants_has_some():
    constants = []
    models.Watcher(
        models.with_row_constants(), lambda m: constants.extend(r.getConstant() for r in m.getLPRowsData())
    ).solve(1)
    assert any(constants)


CASES = {
    "rows with constants": models.with_row_constants,
    "rows that come and go": lambda: with_cuts_below_the_root(models.mixed(0, cuts=True)),
    **{family: functools.partial(models.small, family) for family in models.SMALL},
    "auction with cuts": lambda: with_heuristics(models.small("cauctions", 1, cuts=True)),
    "unbounded integers": lambda: without_propagation(models.mixed(4)),
    "mixed": lambda: models.mixed(0),
    "mixed with cuts": lambda: with_heuristics(models.mixed(1, cuts=True)),
    "mixed with priorities": lambda: models.mixed(2, priorities=True),
    "mixed with restarts": lambda: models.restarting(models.mixed(0)),
}


def compare(model, kind, nodes=40):
    """Native and plain features of every candidate at every decision, and the number of runs that made one."""
    extractor, roots, native, plain, runs = Extractor(FEATURES, kind), {}, [], [], []

    def visit(model):
        lp = plain_features.snapshot(model)
        if not roots:
            runs.append(1)
            roots.update({c.getVar().name: plain_features.root_features(lp, j) for j, c in enumerate(lp.columns)})
        variables = plain_features.candidates(model, kind)
        addresses, values = extractor.extract(scip.address(model))
        assert addresses.tolist() == [variable.ptr() for variable in variables]
        for variable, row in list(zip(variables, values, strict=True))[:: 1 + len(variables) // 12]:
            native.append(row)
            plain.append(plain_features.features(model, lp, variable, roots[variable.name]))

    def end_run():
        roots.clear()
        extractor.forget_root()

    models.Watcher(model, visit, end_run).solve(nodes)
    model.free()
    return np.array(native), np.array([[float(row[name]) for name in FEATURES] for row in plain]), len(runs)


@functools.cache
def compared(case, kind):
    return compare(CASES[case](), kind)


def assert_same(native, plain):
    assert np.isfinite(native).all()
    wrong = ~np.isclose(native, plain, rtol=2e-5, atol=1e-8)
    assert not wrong.any(), {FEATURES[j]: (native[i, j], plain[i, j]) for i, j in np.argwhere(wrong)}


@pytest.mark.parametrize("kind", ["fractional", "pseudo"])
@pytest.mark.parametrize("case", CASES)
def test_every_feature_equals_the_plain_implementation(case, kind):
    assert_same(*compared(case, kind)[:2])


@pytest.mark.parametrize("name", ["bell5", "blend2", "misc03"])
def test_features_on_real_models_under_default_settings(name):
    assert_same(*compare(read_model(models.miplib(name)[0]), "fractional", nodes=8)[:2])


def test_the_comparison_exercises_every_feature_that_can_vary():
    values = np.concatenate([compared(case, kind)[0] for case in CASES for kind in ("fractional", "pseudo")])
    constant = {name for name, column in zip(FEATURES, values.T, strict=True) if np.ptp(column) == 0}
    assert constant <= {"type_2", "type_3", "has_lb", "basis_status_3"}


def test_root_features_are_rebuilt_after_a_restart():
    assert compared("mixed with restarts", "fractional")[2] > 1


def test_published_names_keep_their_indices():
    assert len(set(SYMB4CO)) == 91 and FEATURES[:91] == SYMB4CO
    assert sum(len(group.meanings) for group in GROUPS) == len(FEATURES) + len(PAST) == len(GROUP_OF)
    landmarks = {4: "coef_normalized", 18: "avg_inc_val", 19: "acons_max1", 31: "acons_nb1", 42: "acons_var4"}
    landmarks |= {44: "cdeg_max_ratio", 49: "cdeg_var", 53: "frac_down_infeas", 57: "nnzrs", 62: "ota_np_max"}
    landmarks |= {68: "prhs_ratio_max", 72: "ps_ratio", 79: "root_ncoefs_count", 86: "root_pcoefs_mean", 89: "slack"}
    assert {index: FEATURES[index] for index in landmarks} == landmarks


def test_a_feature_alone_equals_the_same_feature_among_all():
    everything = Extractor(FEATURES, "fractional")
    alone = [Extractor([name], "fractional") for name in FEATURES]

    def visit(model):
        expected = everything.extract(scip.address(model))[1]
        found = np.hstack([extractor.extract(scip.address(model))[1] for extractor in alone])
        np.testing.assert_array_equal(found, expected)

    models.Watcher(models.mixed(1, cuts=True), visit).solve(10)


def test_only_the_groups_of_the_wanted_features_run():
    def groups(*names):
        return {group.name for group in Extractor(names, "fractional").groups}

    assert groups() == set()
    assert groups("slack", "sol_frac", "ps_up") == {"fractionality", "pseudocosts"}
    assert groups("cdeg_max_ratio") == {"degrees", "root_degrees"}


def features_at_root(model, name):
    extractor, found = Extractor(FEATURES, "pseudo"), {}
    without_propagation(models.bare(model))

    def visit(model):
        addresses, values = extractor.extract(scip.address(model))
        names = {variable.ptr(): variable.name for variable in model.getVars(transformed=True)}
        found.update(zip(FEATURES, values[[names[a] for a in addresses].index(f"t_{name}")].tolist(), strict=True))

    models.Watcher(model, visit).solve(1)
    assert np.isfinite(list(found.values())).all()
    return found


def test_a_column_with_two_negative_coefficients():
    model = pyscipopt.Model()
    x, y = model.addVar("x", "I", 0, 9, obj=1), model.addVar("y", "I", 0, 9, obj=1)
    model.addCons(-3 * x - 2 * y <= -4.5)
    model.addCons(-x + 4 * y <= 7)
    expected = {"root_ncoefs_mean": -2, "root_ncoefs_max": -1, "root_ncoefs_min": -3, "root_ncoefs_var": 1}
    expected |= {"root_ncoefs_count": 2, "root_pcoefs_count": 0, "root_pcoefs_mean": 0, "sol_val": 1.5}
    expected |= {"ota_nn_max": 1, "ota_nn_min": 3 / 5, "ota_np_max": 1, "ota_np_min": 1 / 5, "ota_pp_min": 1}
    found = features_at_root(model, "x")
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_ranged_row_and_an_equality_as_worked_out_on_paper():
    # min -2x - y with 1 <= x + y <= 3 and 2x - 4z = 1, z continuous in [0, 1]. So z = 1, x = 2.5, y = 0.5.
    # Duals: -1 and -1/2. The basis [[1, 1], [2, 0]] has the inverse [[0, 1/2], [1, -1/2]].
    model = pyscipopt.Model()
    x, y, z = model.addVar("x", "I", 0, 9, obj=-2), model.addVar("y", "I", 0, 9, obj=-1), model.addVar("z", "C", 0, 1)
    model.addCons((x + y <= 3) >= 1)
    model.addCons(2 * x - 4 * z == 1)
    expected = {"sol_val": 2.5, "slack": 0.5, "coef_normalized": -2 / 5**0.5, "nnzrs": 2, "cdeg_mean_ratio": 0.5}
    expected |= {"acons_nb1": 2, "acons_sum1": 3, "acons_mean1": 1.5, "acons_var1": 0.25}
    expected |= {"acons_nb2": 1 / 2 + 1 / 6, "acons_sum2": 1 / 2 + 2 / 6, "acons_nb3": 1, "acons_max3": 1}
    expected |= {"acons_nb4": 1.5, "acons_sum4": 2, "acons_var4": 0}
    expected |= {"prhs_ratio_max": 2 / 3, "prhs_ratio_min": 1 / 4, "nrhs_ratio_max": -1 / 2, "nrhs_ratio_min": -2 / 3}
    expected |= {"ota_pp_max": 1, "ota_pp_min": 1 / 2, "ota_pn_max": 1, "ota_pn_min": 1 / 3, "ota_nn_max": 0}
    expected |= {"tight_share": 1 / 2 + 1, "dual_share": 1 / 2 + 1 / 2, "basis_step": 2}
    expected |= {"rival_value": 0.5 + 1, "rival_cost": 0.5}
    found = features_at_root(model, "x")
    assert {name: found[name] for name in expected} == pytest.approx(expected)
