"""From a comparison's figures to advice, and to its reasons in words."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.roles import Figures, Role, row_named, row_of
from dso_branch.evaluation.statistics import contradictions, refutes
from dso_branch.instances.folders import FEWEST_CASES
from dso_branch.runtime.progress import counted
from dso_branch.solver import stock
from dso_branch.solver.advice import KEEP, NOT_PROVED, USE
from dso_branch.solver.rule import Advice

UNSEEN_LOSS = 5.0
"""A gain is proved only if it outweighs a loss by this factor on the share of models that the check may have missed."""
_MISSED = 0.05
_FAR_WORSE, _WORSE, _WORSE_OF_GAP = 0.1, 0.01, 0.1
"""Mean losses of the solutions at a limit. The first rejects a rule, and the others are more than seeds explain."""
_AIMS = {"gap": ("gap", ".3%"), "integral": ("primal-dual integral", ".4g")}
"""Each objective but time, with its name in words and the format of its values."""
_HEADLINES = {USE: "Use this rule.", NOT_PROVED: "Not proved.", KEEP: "Keep SCIP's default."}
_NAMED = 5
_MOST_ASKED_FOR = 100


def deciding(own: Figures) -> Figures:
    """A policy's figures for the objective that decides."""
    return own["aim"] if "aim" in own and own["aim"].get("decides", True) else own


def timed(summary: Figures, own: Figures) -> bool:
    """Whether its speed-up says anything. If neither it nor the default finished a solve, it is 1 by definition."""
    return bool(own["solved"] or row_of(summary, Role.DEFAULT)["solved"])


def aim_text(summary: Figures, value: float) -> str:
    return format(value, _AIMS[summary["objective"]][1])


def headline(result: Figures) -> str:
    """For a run, or a policy."""
    return _HEADLINES[result["advice"]]


def factor_needed(models: int) -> float:
    """The share of models of which so many draws would include none, with a chance of `_MISSED`, loses heavily."""
    share = 1 - _MISSED ** (1 / models)
    return float(UNSEEN_LOSS ** (share / (1 - share)))


def _models_for(factor: float) -> int:
    return next(count for count in itertools.count(FEWEST_CASES) if factor >= factor_needed(count) or count >= 1000)


def models_to_settle(summary: Figures, own: Figures) -> int:
    """After a check that has proved nothing: the test models that should, if the gain is as it measured."""
    models = summary["instances"]
    enough = _models_for(factor_of(deciding(own)) or 1.0) if models else FEWEST_CASES
    return min(enough if enough > models else 2 * models, _MOST_ASKED_FOR)


def judge(summary: Figures, rows: Sequence[Row], name: str) -> tuple[Advice, str]:
    """The advice and the verdict. Where the optima differ, it matters whose is wrong."""
    advice = advise(summary, name)[0]
    if not (wrong := contradictions(rows)):
        return advice, verdict(summary, name)
    own = row_named(summary, name)
    default = row_of(summary, Role.DEFAULT)["name"]
    with_own = [row for row in rows if name in row.outcomes]
    is_refuted = any(refutes(other, row.outcomes[name]) for row in with_own for other in row.outcomes.values())
    corrected = [row for row in with_own if refutes(row.outcomes[name], row.outcomes[default])]
    numerics = "Look at the model's numerics, or lower numerics/feastol."
    if is_refuted or own["crashed"] or not corrected:
        differ = f"The optima differ in {len(wrong)} of {counted(len(rows), 'case')}. {wrong[0]}."
        return KEEP, f"{differ} The times do not compare, so keep the default. {numerics}"

    pair = replace(corrected[0], outcomes={each: corrected[0].outcomes[each] for each in (name, default)})
    text = f"SCIP's default proves a wrong optimum in {len(corrected)} of {counted(len(rows), 'case')}, and the rule "
    text += f"in none. {contradictions([pair])[0]}. {numerics} "
    if advice == USE:
        return USE, text + verdict(summary, name)
    return NOT_PROVED, f"{text}{measurement(summary, own)}, but the time to a wrong answer does not compare."


def advise(summary: Figures, name: str) -> tuple[Advice, str]:
    """What to do with a policy, and why. The reason is empty where the figures speak for themselves."""
    own = row_named(summary, name)
    if not summary["cases"] or not has_acted(own):
        if reason := _harm(own, row_of(summary, Role.DEFAULT)):
            return KEEP, reason
        cannot_help = summary["cases"] and (own["rule_ties"] or _is_default(own))
        return KEEP if cannot_help else NOT_PROVED, ""
    return weigh(summary, own)


def weigh(summary: Figures, own: Figures) -> tuple[Advice, str]:
    """The test of every verdict: a row against the one in the default's role, on at least one case."""
    default = row_of(summary, Role.DEFAULT)
    aim = deciding(own)
    by_time = aim is own
    factor = factor_of(aim) or 1.0
    models = summary["instances"]
    at_limit = own["at_limit"] or {"loss": 0.0, "loss_of_gap": 0.0}
    if reason := _harm(own, default):
        return KEEP, reason
    if factor < 1:
        return KEEP, "it measured slower" if by_time else "it measured worse"
    if models < FEWEST_CASES:  # further seeds show nothing about further models
        return NOT_PROVED, f"that takes at least {FEWEST_CASES} test models"
    if aim["ci95"][0] <= 1:
        return NOT_PROVED, "the interval does not lie above 1"
    if own["solved"] < default["solved"] + default["capped"]:
        return NOT_PROVED, f"the budget had no time to let it finish {counted(own['undecided'], 'solve')}"
    if own["crashed"]:
        return NOT_PROVED, "it crashed"
    if own["lost_solutions"]:
        return NOT_PROVED, "it lost a solution"
    if by_time and own["total_seconds"] > default["total_seconds"]:
        return NOT_PROVED, "it took longer in total"
    if at_limit["loss"] > _WORSE or (by_time and at_limit["loss_of_gap"] > _WORSE_OF_GAP):
        return NOT_PROVED, "its solutions at the limit are worse"
    if factor < factor_needed(models):
        enough = _models_for(factor)
        return NOT_PROVED, f"a rare large loss could undo so small a gain, which takes about {enough} models to prove"
    return USE, ""


def _harm(own: Figures, default: Figures) -> str:
    """What no gain makes up for, if there is any. The default is taken to finish whatever was capped."""
    if own["crashed"] > default["crashed"]:
        return "it crashed"
    if own["with_solution"] < default["with_solution"]:
        return "it finds a solution on fewer models"
    if own["solved"] + own["undecided"] < default["solved"] + default["capped"]:
        return "it solves fewer models"
    if own["at_limit"] and own["at_limit"]["loss"] > _FAR_WORSE:
        return "its solutions at the limit are far worse"
    return ""


def verdict(summary: Figures, name: str) -> str:
    """One policy against SCIP's default, and what to do."""
    own = row_named(summary, name)
    default = row_of(summary, Role.DEFAULT)
    advice, reason = advise(summary, name)
    if not summary["cases"]:
        ending = "The rule crashed, so keep the default." if advice == KEEP else "Run `dso-branch evaluate`."
        return f"No comparison was completed, so nothing is known about solve time. {ending}"
    if not has_acted(own):
        return _idle(own, summary["cases"]) + _losses(own)
    if "aim" not in own and not timed(summary, own):
        return (
            f"On {_cases(summary)} neither the rule nor SCIP's default finished, so nothing is known about solve time. "
            f"The mean gap left was {own['gap']:.2%} with the rule and {default['gap']:.2%} with the default."
            f"{_losses(own)} Run `dso-branch evaluate` with --objective gap, or with a longer --time-limit."
        )
    conclusions = {USE: "use it", NOT_PROVED: f"not proved, since {reason}", KEEP: f"{reason}, so keep the default"}
    text = f"{measurement(summary, own)}: {conclusions[advice]}."
    by_time = deciding(own) is own
    if by_time and "aim" in own:
        text += " Both always finished, so time decides and not the gap."
    if default["capped"]:
        text += f" SCIP's default was stopped in {counted(default['capped'], 'solve')}, once it had clearly lost."
    text += _losses(own) + _extremes(summary, own, default) + _parts(summary, own)
    if deciding(own)["ci95"] and summary["instances"] < FEWEST_CASES:
        text += " The result holds for other seeds of these very models, and says little about other models."
    if own["rule_ties"]:
        ties = counted(own["rule_ties"], "decision")
        text += f" SCIP made {ties} at which the formula gave all candidates one score."
    if own["fell_back"]:
        text += f" The safeguard acted in {counted(own['fell_back'], 'solve')}."
    if summary["unsolved"] and by_time:
        text += f" {summary['unsolved']} hit a limit with some policy, which earns that policy no gain there."
    if summary["crashed"]:
        text += f" {summary['crashed']} more crashed with some policy, and are left out."
    return text


def measurement(summary: Figures, own: Figures) -> str:
    """A sentence without its ending, for a comparison that has a case."""
    aim = deciding(own)
    if aim is own:
        text = f"the rule ran at {at_least(summary)}{own['speedup'] or 1:.2f} times the speed of SCIP's default"
    else:
        ours = aim_text(summary, aim["value"])
        theirs = aim_text(summary, row_of(summary, Role.DEFAULT)["aim"]["value"])
        text = f"the {_AIMS[summary['objective']][0]} was {ours} with the rule and {theirs} with SCIP's default"
        text += f", a factor of {aim['factor']:.2f}"
    return f"On {_cases(summary)} {text}{interval_text(aim)}"


def at_least(summary: Figures, words: str = "no less than ") -> str:
    """What stands before a time of the default's or a gain over it, if any of its solves was capped."""
    return words if row_of(summary, Role.DEFAULT)["capped"] else ""


def interval_text(aim: Figures) -> str:
    return " (95% interval {:.2f} to {:.2f})".format(*aim["ci95"]) if aim["ci95"] else ""


def _cases(summary: Figures) -> str:
    instances = counted(summary["instances"], "instance")
    return f"{instances} ({summary['cases']} solves)" if summary["cases"] > summary["instances"] else instances


def has_acted(own: Figures) -> bool:
    return bool(own["rule_calls"] or own.get("rule", {}).keys() & {"parameters", "hints"})


def _is_default(own: Figures) -> bool:
    return own.get("rule", {"formula": ""})["formula"] is None


def _idle(own: Figures, cases: int) -> str:
    if own["rule_ties"]:
        return (
            f"The formula gave every candidate the same score at all {own['rule_ties']} of its decisions, so "
            "SCIP's own rule made them. Keep the default, or train a rule on these models."
        )
    if _is_default(own):
        return "The rule has no formula and changes no parameter: it is SCIP's default. Keep that."
    if stopped := cases - own["solved"]:
        return (
            f"The rule was never called: {counted(stopped, 'solve')} of {cases} hit a limit before SCIP branched, "
            "so nothing is known about its speed. Run `dso-branch evaluate` with a longer --time-limit."
        )
    return "The rule was never called: SCIP did not branch on these instances, so no rule can help there."


def factor_of(figures: Figures) -> float | None:
    return figures.get("factor", figures.get("speedup"))


def _losses(own: Figures) -> str:
    def named(names: Sequence[str]) -> str:
        return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")

    text = ""
    if own["lost_solutions"]:
        text += f" Unlike the default, it found no solution for {named(own['lost_solutions'])}."
    if unsolved := [name for name in own["lost_solves"] if name not in own["lost_solutions"]]:
        text += f" Unlike the default, it did not finish {named(unsolved)}."
    if own["at_limit"] and own["at_limit"]["worse"]:
        text += f" Where both stopped at a limit, its solution was worse for {named(own['at_limit']['worse'])}."
    return text


def amount(summary: Figures, own: Figures, value: float) -> str:
    """A value of the objective that decides."""
    return _seconds(value) if deciding(own) is own else aim_text(summary, value)


def best_stock(summary: Figures, own: Figures) -> str:
    """The name of the rule of SCIP's that a formula's part is measured against."""
    row = row_named(summary, deciding(own)["parts"]["stock"])
    if row["branching"] == stock.DEFAULT:
        return stock.selected(own.get("rule", {}).get("parameters", {}))
    return str(row["branching"])


def _seconds(value: float) -> str:
    return f"{value:,.{min(max(2 - math.floor(math.log10(max(value, 1e-3))), 0), 3)}f} s"


def _extremes(summary: Figures, own: Figures, default: Figures) -> str:
    worst = deciding(own)["worst"]
    text = ""
    if deciding(own) is own:
        defaults_total = at_least(summary, "over ") + _seconds(default["total_seconds"])
        text += f" In total it took {_seconds(own['total_seconds'])} against {defaults_total}."
    ours = amount(summary, own, worst["value"])
    theirs = "over " * worst.get("capped", False) + amount(summary, own, worst["default"])
    return f"{text} Its worst case was {worst['instance']}, with {ours} against {theirs}."


def _parts(summary: Figures, own: Figures) -> str:
    def factor(part: Figures) -> str:
        return f"{factor_of(part):.2f}" + (" ({:.2f} to {:.2f})".format(*part["ci95"]) if part["ci95"] else "")

    parameters = own.get("rule", {}).get("parameters", {})
    parts = deciding(own).get("parts", {})
    no_formula = f" The rule has no formula: {stock.title(stock.selected(parameters))} does the branching"
    if not summary["divided"]:
        return " No time was left to tell which part of the rule gives that. `dso-branch evaluate` does."
    if not parts:
        whose = ["parameters'"] * bool(parameters) + ["memory's"] * (not parameters or "hints" in own["rule"])
        return "" if own["rule_calls"] else f"{no_formula}, and all is its {' and its '.join(whose)} doing."
    text = ""
    if summary["divided"] < summary["cases"]:
        text += f" The gain was divided on {counted(summary['divided'], 'case')}."
    if parameters:
        text += f" Its parameters alone give {at_least(summary)}{factor(parts['parameters'])}."
    if "memory" in parts:
        text += f" Its memory gives {factor(parts['memory'])}{' over those' if parameters else ''}."
    if "formula" not in parts:
        return f"{text}{no_formula}."
    if not own["rule_calls"]:
        return text + " Its formula never decided."
    formula = parts["formula"]
    rival = stock.title(best_stock(summary, own))
    text += f" Its formula gives {factor(formula)} over {rival}, the best stock branching"
    text += " with that memory" if "memory" in parts else " under those parameters" if parameters else " here"
    if formula["ci95"] and formula["ci95"][0] <= 1:
        text += ": the formula does harm" if formula["ci95"][1] < 1 else ", which proves no gain from the formula"
    return text + "."
