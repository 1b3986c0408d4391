"""A rule as one C file: a SCIP branching plugin with just the features that the rule uses.

The files in `c/` hold a C twin of each feature group and of their helpers, each after a line `//// name`. A piece
goes in if its name appears in what is already in. tests/conda holds the twins to the Python definitions.
"""

import re
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from dso_branch.errors import UserError
from dso_branch.exports.code import Language
from dso_branch.formula.expression import Formula
from dso_branch.runtime.own_features import OWN
from dso_branch.solver import presets
from dso_branch.solver.features.catalogue import groups_for, most_fractional
from dso_branch.solver.parameters import as_number
from dso_branch.solver.plugins import safeguard
from dso_branch.solver.plugins.branching_rule import PRIORITY
from dso_branch.solver.rule import Deployment, Rule, Safeguard

_SOURCES = Path(__file__).parent / "c"
_C = Language(
    lambda value: f"({value!r}f)" if value < 0 else f"{value!r}f",
    {"abs": "fabsf({})", "where": "({} ? {} : {})", "sqrt": "sqrtf({})", "pow": "(float)pow((double){}, (double){})"}
    | {name: f"(float){name}((double){{}})" for name in ("exp", "log")},
)
_FIRST_CHILD = {"auto": "SCIP_BRANCHDIR_AUTO", "down": "SCIP_BRANCHDIR_DOWNWARDS", "up": "SCIP_BRANCHDIR_UPWARDS"}


@cache
def pieces() -> dict[str, str]:
    """By name, each after those that it uses."""
    text = "".join((_SOURCES / f"{name}.c").read_text() for name in ("helpers", "variables", "rows", "basis"))
    parts = re.split(r"^//// (\w+)\n", text, flags=re.M)
    return {name: code.strip() + "\n" for name, code in zip(parts[1::2], parts[2::2], strict=True)}


def plugin(rule: Rule) -> str:
    formula, own = (rule.formula, rule.deployment) if rule.formula else (Formula((1.0,)), Deployment(max_nodes=0))
    used = formula.features
    for name in OWN.keys() & used:
        raise UserError(f"{name} is a Python function of yours, which C cannot call. Use `attach`, or another formula.")
    groups = groups_for(used)
    for group in groups:
        if group.name not in pieces():
            raise UserError(f"The feature group {group.name} has no C version. Add one to {_SOURCES}.")
    first = {group.compute: _constant(next(iter(group.meanings))) for group in groups}
    slots = [
        f"   {_constant(name)}," + (f" /* {meaning} */" if name in used else "")
        for group in groups
        for name, meaning in group.meanings.items()
    ]
    calls = {
        root: "".join(
            f"   SCIP_CALL( {g.name}(view(node, values, {first[g.compute]}, {first[g.needs] if g.needs else 0})) );\n"
            for g in groups
            if g.root == root
        )
        for root in (True, False)
    }
    operators = "".join(
        f"static float {name}({', '.join(f'float {each}' for each in names)})\n{{\n   return {body};\n}}\n\n"
        for name, names, body in _C.definitions(formula)
    )
    *steps, expression = _C.statements(formula)
    fields: dict[str, Any] = dict(own) | {
        "formula": str(
            rule.formula or "This rule has no formula: it only sets parameters, and the rest of this note is idle."
        ),
        "parameters": _parameters(rule),
        "description": own.describe(),
        "memory_note": " * The rule also has a memory of earlier solves, which this file lacks.\n *\n"
        * rule.uses_memory,
        "priority": PRIORITY,
        "most_fractional": most_fractional(used),
        "pseudo": int(rule.candidates == "pseudo"),
        "first_child": _FIRST_CHILD[own.first_child],
        "slots": "".join(line + "\n" for line in slots),
        "root_slots": sum(len(group.meanings) for group in groups if group.root),
        "root_calls": calls[True],
        "node_calls": calls[False],
        "scaling": "".join(
            f"   scale(values + {_constant(name)} * node->count, node->count, constant);\n" for name in used
        ),
        "operators": operators,
        "reading": "".join(f"      float {name} = values[{_constant(name)} * node->count + k];\n" for name in used)
        + "".join(f"      float {step};\n" for step in steps),
        "expression": expression,
    }
    template = Template((_SOURCES / "plugin.c").read_text())
    needed = _needed(" ".join([*calls.values(), fields["scaling"], "best_candidate() all_alike()"]))
    return template.substitute(fields | _safeguard(rule), pieces=needed)


def _parameters(rule: Rule) -> str:
    """Lines of a C table."""
    weakened, lines = presets.weakened_heuristics(rule.parameters), []
    for name, value in presets.expanded(rule.parameters).items():
        # A preset also sets parameters of other sections, such as constraints/linear/sepafreq.
        from_preset = (key for key in presets.PRESETS if key in rule.parameters and name not in rule.parameters)
        owner = next((key for key in from_preset if name in presets.expanded({key: rule.parameters[key]})), name)
        section = next((at for at, key in enumerate(presets.PRESETS) if owner.partition("/")[0] == key), 3)
        switches = f"{name in weakened}, {presets.lasts(name)}".upper()
        lines.append(f'   {{"{name}", {as_number(value)!r}, {section}, {switches}}},\n')
    return "".join(lines)


def _safeguard(rule: Rule) -> dict[str, Any]:
    found = {name: float(value) for name, value in safeguard.limits(rule.safeguard or Safeguard()).items()}
    return found | {
        "safeguard": (_SOURCES / "safeguard.c").read_text(),
        "safeguarded": int(bool(rule.safeguard and rule.acts)),
        "marker": presets.MARKER,
        "size_exponent": safeguard.SIZE_EXPONENT,
        "time_share": safeguard.TIME_SHARE,
        "restart_share": safeguard.RESTART_SHARE,
    }


def _constant(feature: str) -> str:
    return f"F_{feature.upper()}"


def _needed(code: str) -> str:
    found: list[str] = []
    for name, piece in reversed(pieces().items()):
        if re.search(rf"\b{name}[(,]", code):
            found.append(piece)
            code += piece
    return "\n".join(reversed(found))
