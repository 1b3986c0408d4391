import ctypes
import gc
import weakref

import numpy as np
import pyscipopt
import pytest

import dso_branch
from dso_branch import UserError, parse
from dso_branch.data.samples import Samples
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.instances.reading.files import read_model
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.solver import scip
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from tests.support import models, plain_features, plain_formulas
from tests.support.rules import rule_of

MIPLIB = [
    "bell5",
    "blend2",
    "dcmulti",
    "enigma",
    "flugpl",
    "l152lav",
    "lseu",
    "misc03",
    "p0201",
    "pp08a",
    "stein27",
    "vpm2",
]
POOR = "-slack"
OVERFLOWING = "exp(200 * ps_score) * slack - exp(200 * sol_frac)"
EVERY_KIND = "ps_score + 0.1 * (pivot_gain + basis_gain * stiffness + acons_sum3 * cdeg_mean_ratio + rival_cost)"


def optimum(model):
    model.optimize()
    return model.getObjVal()


DEAR = ("bell5", "blend2", "l152lav", "vpm2")
RULES = {
    "poor": Rule(parse(POOR)),
    "overflowing": Rule(parse(OVERFLOWING)),
    "a shortlist": rule_of(EVERY_KIND, shortlist=3),
}


@pytest.mark.parametrize(
    ("name", "rule"),
    [  # `make test` gives each quick instance one of the rules, and `make test-slow` the others
        pytest.param(name, rule, marks=[pytest.mark.slow] * ((i + 2) % 3 != j or name in DEAR))
        for i, name in enumerate(MIPLIB)
        for j, rule in enumerate(RULES)
    ],
)
def test_optima_are_unchanged_under_default_settings(name, rule):
    path, expected = models.miplib(name)
    model = read_model(path)
    handle = branching_rule.attach(model, RULES[rule])
    assert optimum(model) == pytest.approx(expected, rel=1e-6, abs=1e-6)
    assert model.getStatus() == "optimal"
    assert handle.calls + handle.ties > 0 or model.getNTotalNodes() == model.getNRuns()


def here(model):
    return model.getNRuns(), model.getCurrentNode().getNumber()


class Branchings(pyscipopt.Eventhdlr):
    """Notes the variable that each node was really branched on, by run and node number."""

    def __init__(self, model):
        self.variables = {}
        model.includeEventhdlr(self, "branchings", "")

    def eventinit(self):
        self.model.catchEvent(pyscipopt.SCIP_EVENTTYPE.NODEBRANCHED, self)

    def eventexec(self, event):
        self.variables[here(self.model)] = self.model.getChildren()[0].getParentBranchings()[0][0].ptr()


def record_and_deploy(model, rule, nodes=60):
    """The samples that the trainer would see at each decision, and the index that the native rule took there.

    Nodes at which the formula gives all candidates one score are left out.
    """
    extractor, offered, recorded = Extractor(FEATURES, rule.candidates), {}, []

    def visit(model):
        addresses, values = extractor.extract(scip.address(model))
        assert addresses.tolist() == [v.ptr() for v in plain_features.candidates(model, rule.candidates)]
        node = Samples.from_nodes(FEATURES, [(values, np.ones(len(values)))]).scaled()
        rows = (dict(zip(FEATURES, row, strict=True)) for row in node.values)
        if len(np.unique([plain_formulas.value(rule.formula, row) for row in rows])) > 1 or len(values) == 1:
            offered[here(model)] = addresses.tolist()
            recorded.append((values, np.ones(len(values))))

    branchings, handle = Branchings(model), branching_rule.attach(model, rule)
    models.Watcher(model, visit, extractor.forget_root).solve(nodes)
    assert handle.calls >= len(recorded)
    taken = [addresses.index(branchings.variables[node]) for node, addresses in offered.items()]
    return Samples.from_nodes(FEATURES, recorded).scaled(), taken


@pytest.mark.parametrize("candidates", ["fractional", "pseudo"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: models.small("setcover", cuts=True),
        lambda: models.small("cauctions"),
        lambda: models.small("facilities"),
        lambda: models.small("indset", nodes=400),
        lambda: models.mixed(2, priorities=True),
        lambda: models.restarting(models.mixed(0)),
    ],
    ids=["setcover", "cauctions", "facilities", "indset", "priorities", "restarts"],
)
def test_the_trainer_and_the_solver_pick_the_same_candidate_at_every_node(make, candidates, tmp_path):
    rng = np.random.default_rng(1)
    near_ties = parse("frac_product + 3e-8 * coefs + (slack * 0.1 + 7) - 7 + 1e-7 * root_cdeg_mean")
    chance = [plain_formulas.random_formula(rng, 3, FEATURES) for _ in range(2)]
    for formula in [near_ties, parse(OVERFLOWING), parse(EVERY_KIND), *chance]:
        Rule(formula, candidates).deployed(max_depth=-1).save(tmp_path / "rule.json")
        samples, taken = record_and_deploy(make(), load_rule(tmp_path), nodes=25)
        if not taken:
            assert formula in chance
            continue
        vocabulary = Vocabulary.of([formula])
        assert FusedEnsemble(samples).picks(vocabulary, vocabulary.encode([formula]))[0].tolist() == taken
        assert plain_formulas.picks(formula, samples.with_features(formula.features)) == taken


def test_the_top_scorer_among_the_priority_candidates_is_branched_on():
    model, expected, overruled = models.mixed(2, priorities=True), {}, []

    def visit(model):
        fractional = model.getLPBranchCands()[0]
        urgent = [v for v in fractional if v.name.startswith("t_v") and int(v.name[3:]) % 2]
        if urgent:
            expected[here(model)] = max(urgent, key=lambda v: v.getObj()).ptr()
            overruled.append(max(fractional, key=lambda v: v.getObj()).ptr() != expected[here(model)])

    branchings = Branchings(model)
    branching_rule.attach(model, rule_of("coefs", max_depth=-1))
    models.Watcher(model, visit).solve(200)
    assert any(overruled) and expected.items() <= branchings.variables.items()


@pytest.mark.parametrize("max_depth", [0, 2])
def test_scip_decides_below_the_depth_limit(max_depth):
    model, depths = models.mixed(0), []
    handle = branching_rule.attach(model, rule_of("slack", max_depth=max_depth))
    models.Watcher(model, lambda model: depths.append(model.getDepth())).solve()
    assert handle.calls + handle.ties == sum(depth <= max_depth for depth in depths) < len(depths)
    assert model.getObjVal() == pytest.approx(optimum(models.mixed(0)))


def test_scip_takes_over_after_the_node_limit():
    model, nodes = models.mixed(0), []
    handle = branching_rule.attach(model, rule_of("slack", max_depth=-1, max_nodes=5))
    models.Watcher(model, lambda model: nodes.append(model.getNTotalNodes())).solve()
    assert handle.calls + handle.ties == sum(count <= 5 for count in nodes) < len(nodes)


@pytest.mark.parametrize("side", ["down", "up"])
def test_the_chosen_child_is_solved_first(side):
    model, second = models.small("setcover"), []

    def visit(model):
        if model.getNNodes() == 2:
            second.append(model.getCurrentNode().getParentBranchings()[2][0])

    branching_rule.attach(model, rule_of("slack", first_child=side))
    models.Watcher(model, visit).solve(2)
    assert second[0] == {"up": 0, "down": 1}[side]  # SCIP_BOUNDTYPE: the lower or the upper bound was changed


@pytest.mark.parametrize("candidates", ["fractional", "pseudo"])
def test_a_shortlist_keeps_the_optimum_and_shrinks_the_tree(candidates):
    nodes, reductions = np.zeros((2, 2))
    for make in [*(lambda seed=seed: models.mixed(seed) for seed in range(6)), lambda: models.small("cauctions")]:
        plain, ahead = make(), make()
        branching_rule.attach(plain, rule_of("slack", candidates, max_depth=-1))
        branching_rule.attach(ahead, rule_of("slack", candidates, max_depth=-1, shortlist=5))
        assert optimum(ahead) == pytest.approx(optimum(plain))
        nodes += plain.getNNodes(), ahead.getNNodes()
        reductions += scip.reductions(plain), scip.reductions(ahead)
    assert nodes[1] < nodes[0] and reductions[0] == 0 < reductions[1]


@pytest.mark.parametrize("length", [2, 4])
def test_relpscost_branches_only_on_what_is_on_the_list_and_not_always_on_its_head(length):
    ranks = []

    class Looking(pyscipopt.Branchrule):
        """Notes the order of the candidates at each node, and at its children which one was branched on."""

        def branchexeclp(self, allowaddcons):
            variables, _, fractions, *_ = self.model.getLPBranchCands()
            node = self.model.getCurrentNode()
            orders[node.getNumber()] = {each.name: f for each, f in zip(variables, fractions, strict=True)}
            if node.getParent():
                before = orders[node.getParent().getNumber()]
                chosen = before[node.getParentBranchings()[0][0].name]
                ranks.append(sum(other > chosen + 1e-6 for other in before.values()))
            return {"result": pyscipopt.SCIP_RESULT.DIDNOTRUN}

    orders, model = {}, models.small("cauctions")
    model.includeBranchrule(Looking(), "looking", "", 10**7, -1, 1.0)
    branching_rule.attach(model, rule_of("sol_frac", max_depth=-1, shortlist=length))
    model.optimize()
    assert 0 < max(ranks) < length


def test_a_restart_keeps_the_optimum():
    model = models.restarting(models.mixed(0))
    handle = dso_branch.attach(model, EVERY_KIND)
    assert optimum(model) == pytest.approx(optimum(models.mixed(0)))
    assert model.getNRuns() > 1 and handle.calls > 0 and handle.seconds > 0


def test_without_an_lp_the_rule_declines():
    shape = {"items": 8, "bids": 20}
    model = models.small("cauctions", **shape)
    model.setParam("lp/solvefreq", -1)
    handle = dso_branch.attach(model, "slack")
    assert optimum(model) == pytest.approx(optimum(models.small("cauctions", **shape)))
    assert handle.calls == 0 and model.getNNodes() > 1


def test_copies_and_sub_scips_keep_their_own_rules():
    model = models.mixed(0)
    before = model.getParams()
    handle = dso_branch.attach(model, "slack")
    assert before.items() <= model.getParams().items()
    copy = pyscipopt.Model(sourceModel=model, origcopy=True)
    copy.optimize()
    assert copy.getNNodes() > 1 and handle.calls == 0
    assert "branching/dso_branch/priority" in set(model.getParams()) - set(copy.getParams())


def test_a_model_can_be_changed_and_solved_again():
    model = models.mixed(0)
    handle = dso_branch.attach(model, EVERY_KIND)
    first, calls = optimum(model), handle.calls
    model.freeTransform()
    model.addVar("extra", "I", 0, 3, obj=-1)
    assert optimum(model) == pytest.approx(first - 3) and handle.calls > calls


def test_the_handle_lives_as_long_as_scip_needs_it_and_no_longer():
    model = models.mixed(0)
    handle = weakref.ref(dso_branch.attach(model, EVERY_KIND))
    gc.collect()
    model.optimize()
    assert handle().calls > 0
    del model
    gc.collect()
    assert handle() is None


LEAK_CHECK = """
import gc, os, dso_branch, pyscipopt
from tests.support import models
models.small("cauctions", items=20, bids=60).writeProblem("small.lp", verbose=False)
for i in range(500):
    model = pyscipopt.Model()
    models.bare(model).readProblem("small.lp")
    model.setParam("limits/nodes", 3)
    dso_branch.attach(model, "root_cdeg_mean * pivot_gain + rival_cost * root_pcoefs_count")
    model.optimize()
    assert model.getNNodes() > 1
    if i in (100, 499):
        gc.collect()
        print(open("/proc/self/statm").read().split()[1], len(gc.get_objects()))
"""


@pytest.mark.skipif(not models.Path("/proc/self/statm").exists(), reason="reads Linux's /proc")
@pytest.mark.slow
def test_memory_levels_off_over_500_solves_and_the_process_exits_cleanly(python, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(models.Path(__file__).parents[2]))
    done = python("-c", LEAK_CHECK)
    assert done.returncode == 0, done.stderr
    pages, objects = np.diff(np.array(done.stdout.split(), int).reshape(2, 2), axis=0)[0]
    assert pages < 1000 and objects < 100


def test_mistakes_in_attaching():
    model = models.mixed(0)
    with pytest.raises(UserError, match=r"Pass a pyscipopt\.Model"):
        dso_branch.attach("plan.mps", "slack")
    dso_branch.attach(model, "slack")
    with pytest.raises(UserError, match="already has"):
        dso_branch.attach(model, "age")
    model.optimize()
    with pytest.raises(UserError, match="before optimize"):
        dso_branch.attach(model, "slack")


def test_a_library_without_a_symbol_is_named_with_the_versions():
    other_library = ctypes.CDLL(np._core._multiarray_umath.__file__)
    with pytest.raises(UserError, match=rf"version {scip.version()}\) has no function SCIP\w+,.*supports SCIP 10"):
        scip.bind(other_library)


def path_of(rule, model):
    handle, path = branching_rule.attach(model, rule), []
    models.Watcher(model, lambda model: path.append(model.getLPObjVal())).solve(60)
    return path, handle


@pytest.mark.parametrize("product", ["root_ncoefs_count * {}", "{} * sqrt(has_lb) * type_0"])
def test_a_constant_factor_leaves_the_others_to_rank(product):
    texts = ("frac_product * coefs", product.format("frac_product * coefs"), "-coefs")
    alone, with_factor, other = (path_of(rule_of(text), models.small("setcover"))[0] for text in texts)
    assert alone == with_factor != other


def test_where_the_formula_tells_no_candidates_apart_scip_decides_and_it_is_counted():
    path, handle = path_of(rule_of("type_0 * 2", max_depth=-1), models.small("setcover"))
    assert path == path_of(Rule(), models.small("setcover"))[0] and handle.ties == len(path) > handle.calls


@pytest.mark.parametrize(
    ("text", "triangles", "calls"), [("basis_gain", 666, 1), ("basis_gain", 667, 0), ("slack", 667, 1)]
)
def test_a_node_with_thousands_of_candidates_is_left_to_scip_if_each_would_cost_a_pass_over_the_lp(
    text, triangles, calls
):
    model = models.bare(pyscipopt.Model())
    for _ in range(triangles):  # the LP puts every corner at a half
        corners = [model.addVar(vtype="B", obj=-1) for _ in range(3)]
        for j in range(3):
            model.addCons(corners[j] + corners[j - 1] <= 1)
    model.setParam("limits/nodes", 1)
    handle = branching_rule.attach(model, rule_of(text))
    model.optimize()
    assert handle.calls + handle.ties == calls
