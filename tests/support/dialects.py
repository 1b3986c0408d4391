"""Random small models, their optima by HiGHS, and their files: by three libraries, and as four solvers spell them."""

import math
import random
from dataclasses import dataclass

import highspy

INF = math.inf
PLAIN = ["x", "y2", "flow_3", "Make", "e1", "E", "inflow", "bin_1", "ending", "a.b", "x(1,2)", "longer_than_eight_7"]
KEYWORDS = ["end", "bin", "st", "free", "gen", "min", "bounds", "sos", "int", "general", "binary", "nan", "Max", "inf"]
BRACKETS = ["x[0]", "x[1,-2]", "y[a[1]]", "z[b[2],c]", "$a"]
NUMBERS = [1, 1, 2, 3, 7, 0.5, 2.25, 12, 1e-2, 1500, 1e6]


@dataclass
class Variable:
    name: str
    cost: float
    lower: float
    upper: float
    integer: bool

    @property
    def binary(self):
        return self.integer and (self.lower, self.upper) == (0, 1)


@dataclass
class Row:
    name: str
    terms: dict
    lower: float
    upper: float


@dataclass
class Model:
    maximise: bool
    constant: float
    variables: list
    rows: list


def random_model(rng: random.Random, names):
    """Feasible, since it is built around a point, and bounded, since rows hold what bounds leave open."""
    variables, point, rows = [], {}, []
    for name in rng.sample(names, rng.randint(2, 6)):
        lower, upper = rng.choice(
            [(0, 1), (0, 1), (0, 9), (-4, 6), (2, INF), (0, INF), (-INF, INF), (-INF, 3), (-7, -2)]
        )
        point[name] = rng.randint(max(lower, -8), min(upper, 8))
        cost = rng.choice([-1, 1]) * rng.choice(NUMBERS[:-1])
        variables.append(Variable(name, cost, lower, upper, rng.random() < 0.7))
        if lower == -INF:
            rows.append(({name: 2}, -21, INF))
        if upper == INF:
            rows.append(({name: 2}, -INF, 25))
    for _ in range(rng.randint(1, 4)):
        terms = {name: rng.choice([-1, 1]) * rng.choice(NUMBERS[:8]) for name in rng.sample(list(point), 2)}
        value, slack = sum(own * point[name] for name, own in terms.items()), rng.choice([0, 1.5, 4])
        sides = [(-INF, value + slack), (value - slack, INF), (value, value), (value - 2, value + 1), (-INF, 1e6)]
        rows.append((terms, *rng.choice(sides)))
    rng.shuffle(rows)
    rows = [Row(f"c{at}", *row) for at, row in enumerate(rows)]
    return Model(rng.random() < 0.5, rng.choice([0, 0, 100, -2.5]), variables, rows)


def in_highs(model):
    highs, at = highspy.Highs(), {each.name: j for j, each in enumerate(model.variables)}
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.setOptionValue("threads", 1)
    for j, each in enumerate(model.variables):
        highs.addCol(each.cost, each.lower, each.upper, 0, [], [])
        highs.passColName(j, each.name)
        highs.changeColIntegrality(j, highspy.HighsVarType(int(each.integer)))
    for i, row in enumerate(model.rows):
        highs.addRow(row.lower, row.upper, len(row.terms), [at[name] for name in row.terms], list(row.terms.values()))
        highs.passRowName(i, row.name)
    highs.changeObjectiveSense(highspy.ObjSense.kMaximize if model.maximise else highspy.ObjSense.kMinimize)
    highs.changeObjectiveOffset(model.constant)
    return highs


def optimum(model):
    (highs := in_highs(model)).run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return highs.getObjectiveValue()


def finite(value):
    return value if math.isfinite(value) else None


def inequalities(model):
    for row in model.rows:
        if row.lower == row.upper:
            yield row.name, row.terms, "=", row.lower
            continue
        if row.lower > -INF:
            yield row.name + "lo", row.terms, ">=", row.lower
        if row.upper < INF:
            yield row.name + "up", row.terms, "<=", row.upper


def related(left, relation, side):
    return left == side if relation == "=" else left >= side if relation == ">=" else left <= side


def by_highs(model, path, rng):
    in_highs(model).writeModel(str(path))


def by_pulp(model, path, rng):
    import pulp

    model.constant = 0  # PuLP leaves it out of its files
    problem = pulp.LpProblem("plan", pulp.LpMaximize if model.maximise else pulp.LpMinimize)
    made = {
        each.name: pulp.LpVariable(
            each.name, finite(each.lower), finite(each.upper), "Integer" * each.integer or "Continuous"
        )
        for each in model.variables
    }
    problem += pulp.lpSum(each.cost * made[each.name] for each in model.variables)
    for name, terms, relation, side in inequalities(model):
        problem += related(pulp.lpSum(own * made[key] for key, own in terms.items()), relation, side), name
    problem.writeLP(str(path)) if path.suffix == ".lp" else problem.writeMPS(
        str(path), with_objsense=rng.random() < 0.5
    )


def by_pyomo(model, path, rng):
    import pyomo.environ as pyo

    built, made = pyo.ConcreteModel(), {}
    for each in model.variables:
        domain = pyo.Binary if each.binary else pyo.Integers if each.integer else pyo.Reals
        made[each.name] = pyo.Var(domain=domain, bounds=(finite(each.lower), finite(each.upper)))
        built.add_component(each.name, made[each.name])
    cost = model.constant + sum(each.cost * made[each.name] for each in model.variables)
    built.cost = pyo.Objective(expr=cost, sense=pyo.maximize if model.maximise else pyo.minimize)
    for row in model.rows:
        left = sum(own * made[name] for name, own in row.terms.items())
        built.add_component(row.name, pyo.Constraint(expr=(finite(row.lower), left, finite(row.upper))))
    built.write(str(path), io_options={"symbolic_solver_labels": True})


@dataclass
class Style:
    """What sets a solver's LP files apart."""

    head: str
    subject: str
    lists: tuple
    infinity: str
    lazy: str = ""
    cuts: str = ""


STYLES = {
    "gurobi": Style(
        "\\ Model plan\n\\ LP format - for model browsing.\n",
        "Subject To",
        ("Binaries", "Generals"),
        "infinity",
        "Lazy Constraints 2",
        "User Cuts",
    ),
    "cplex": Style(
        "\\ENCODING=ISO-8859-1\n\\Problem name: plan\n\n",
        "Subject To",
        ("Binaries", "Generals"),
        "Inf",
        "Lazy Constraints",
        "User Cuts",
    ),
    "xpress": Style(
        "\\Problem name: plan\n\n", "Subject To:", ("Bins", "Gens"), "infinity", "Delayed rows", "Model cuts"
    ),
    "glpk": Style("\\* Problem: plan *\\\n\n", "Subject To", ("Binary", "Generals"), "inf"),
}


def lp_text(model, solver, rng):
    style = STYLES[solver]

    def expression(terms):
        words = [f"{'-' if own < 0 else '+'} {'' if abs(own) == 1 else f'{abs(own):g} '}{name}" for name, own in terms]
        text = "".join(rng.choice([" ", " ", " ", "\n   "]) * bool(at) + word for at, word in enumerate(words))
        return text if solver == "glpk" else text.removeprefix("+ ")

    def lines(rows):
        return "".join(f" {name}: {expression(terms.items())} {how} {side:g}\n" for name, terms, how, side in rows)

    costs, bounds = [(each.name, each.cost) for each in model.variables], []
    objective = expression(costs)
    if model.constant and solver == "glpk":
        objective += f"\n\\* constant term = {model.constant:g} *\\"
    elif model.constant and solver == "gurobi":
        objective, bounds = expression([*costs, ("Constant", model.constant)]), [" Constant = 1\n"]
    elif model.constant and rng.random() < 0.5:
        objective = f"{model.constant:g} {'' if objective[0] == '-' else '+ '}{objective}"
    elif model.constant:
        objective += f" {'-' if model.constant < 0 else '+'} {abs(model.constant):g}"
    rows = list(inequalities(model))
    lazy = [rows.pop()] if style.lazy and len(rows) > 1 and rng.random() < 0.4 else []
    sections = [f"{style.lazy}\n{lines(lazy)}"] if lazy else []
    if style.cuts and rng.random() < 0.4:
        _, terms, how, side = rng.choice(rows)
        cut = ("cut", terms, ">=", side - 1) if how == ">=" else ("cut", terms, "<=", side + 1)
        sections.insert(rng.randint(0, len(sections)), f"{style.cuts}\n{lines([cut])}")
    for each in (each for each in model.variables if not each.binary and (each.lower, each.upper) != (0, INF)):
        lower = f"-{style.infinity}" if each.lower == -INF else f"{each.lower:g}"
        if each.upper < INF:
            bounds.append(f" {lower} <= {each.name} <= {each.upper:g}\n")
        else:
            bounds.append(f" {each.name} free\n" if each.lower == -INF else f" {each.name} >= {lower}\n")
    text = f"{style.head}{'Maximize' if model.maximise else 'Minimize'}\n obj: {objective}\n{style.subject}\n"
    text += lines(rows) + "".join(sections) + "Bounds\n" + "".join(bounds)
    for header, binary in zip(style.lists, (True, False), strict=True):
        if names := [each.name for each in model.variables if each.integer and each.binary == binary]:
            text += f"{header}\n " + ("\n " if solver in ("glpk", "xpress") else " ").join(names) + "\n"
    return text + "End\n"


def mps_text(model, solver, rng):
    """GLPK writes no sense, so its models must minimise."""
    indent, gap = " " * rng.choice([1, 1, 2, 4, 6]), rng.choice([" ", "  ", "\t", None])

    def line(kind, *fields):
        fields = [f"{each:g}" if isinstance(each, int | float) else each for each in fields]
        if gap is None:  # in the columns of the fixed format, as far as the names allow
            return (
                f" {kind:<2} "
                + "  ".join(f"{own:>12}" if at % 2 == 0 < at else f"{own:<8}" for at, own in enumerate(fields))
                + "\n"
            )
        return indent + gap.join(filter(None, [kind, *fields])) + "\n"

    def pairs(name, entries):
        step = rng.choice([1, 2])
        return "".join(line("", name, *sum(entries[at : at + step], ())) for at in range(0, len(entries), step))

    text = {"glpk": "* Problem: plan\n*\n", "cplex": "* ENCODING=ISO-8859-1\n"}.get(
        solver, rng.choice(["", "A plan\n"])
    )
    text += "NAME plan\n" + model.maximise * ("OBJSENSE MAX\n" if solver == "gurobi" else "OBJSENSE\n    MAXIMIZE\n")
    kinds = ["E" if row.lower == row.upper else "L" if row.upper < INF else "G" for row in model.rows]
    text += (
        "ROWS\n" + line("N", "obj") + "".join(line(kind, row.name) for kind, row in zip(kinds, model.rows, strict=True))
    )
    text += "COLUMNS\n" + rng.choice(["", indent + "$ the columns\n"])
    for each in model.variables:
        entries = [
            ("obj", each.cost),
            *((row.name, row.terms[each.name]) for row in model.rows if each.name in row.terms),
        ]
        markers = [line("", "M", "'MARKER'", word) * each.integer for word in ("'INTORG'", "'INTEND'")]
        text += pairs(each.name, entries).join(markers)
    sides = [(row.name, row.lower if row.upper == INF else row.upper) for row in model.rows]
    text += "RHS\n" + pairs(rng.choice(["RHS1", ""]), sides + [("obj", -model.constant)] * bool(model.constant))
    if ranges := [(row.name, row.upper - row.lower) for row in model.rows if 0 < row.upper - row.lower < INF]:
        text += "RANGES\n" + pairs("RNG", ranges)
    text, name = text + "BOUNDS\n", rng.choice(["BND1", "bnd", ""])
    for each in model.variables:
        lower, upper = ("LI", "UI") if each.integer and solver == "gurobi" else ("LO", "UP")
        if each.binary and solver != "glpk":
            text += line("BV", name, each.name)
        elif (each.lower, each.upper) == (-INF, INF):
            text += line("FR", name, each.name)
        else:
            text += (
                line("MI", name, each.name)
                if each.lower == -INF
                else line(lower, name, each.name, each.lower) * bool(each.lower)
            )
            text += line("PL", name, each.name) if each.upper == INF else line(upper, name, each.name, each.upper)
    return text + "ENDATA\n"


def as_solver(solver):
    def write(model, path, rng):
        model.maximise &= (solver, path.suffix) != ("glpk", ".mps")
        path.write_text((lp_text if path.suffix == ".lp" else mps_text)(model, solver, rng))

    return write


WRITERS = {"highs": by_highs, "pulp": by_pulp, "pyomo": by_pyomo} | {name: as_solver(name) for name in STYLES}
