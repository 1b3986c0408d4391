"""From a comparison's figures to advice, and to its reasons in words."""

import itertools
import math
import shlex
from collections.abc import Sequence

from dso_branch.evaluation.baselines import DEFAULT, parameters_rows
from dso_branch.evaluation.statistics import FEWEST_CASES, Figures
from dso_branch.runtime.progress import counted
from dso_branch.solver.advice import KEEP, NOT_PROVED, USE
from dso_branch.solver.rule import Advice
from dso_branch.solver.stock import selected

UNSEEN_LOSS = 5.0
"""A gain is proved only if it outweighs a loss by this factor on the share of models that the check may have missed."""
_MISSED = 0.05
_FAR_WORSE, _WORSE, _WORSE_OF_GAP = 0.1, 0.01, 0.1
"""Mean losses of the solutions at a limit. The first rejects a rule, and the others are more than seeds explain."""
_AIMS = {"gap": ("gap", ".3%"), "integral": ("primal-dual integral", ".4g")}
"""Each objective but time, with its name in words and the format of its values."""
_HEADLINES = {USE: "Use this rule.", NOT_PROVED: "Not proved.", KEEP: "Keep SCIP's default."}
_NAMED = 5


def deciding(own: Figures) -> Figures:
    """A policy's figures for the objective that decides."""
    return own["aim"] if "aim" in own and own["aim"].get("decides", True) else own


def timed(summary: Figures, own: Figures) -> bool:
    """Whether its speed-up says anything. If neither it nor the default finished a solve, it is 1 by definition."""
    return bool(own["solved"] or summary["policies"][0]["solved"])


def aim_text(summary: Figures, value: float) -> str:
    return format(value, _AIMS[summary["objective"]][1])


def headline(result: Figures) -> str:
    """For a run, or a policy."""
    return _HEADLINES[result["advice"]]


def factor_needed(models: int) -> float:
    """The share of models of which so many draws would include none, with a chance of `_MISSED`, loses heavily."""
    share = 1 - _MISSED ** (1 / models)
    return float(UNSEEN_LOSS ** (share / (1 - share)))


def advise(summary: Figures, name: str) -> tuple[Advice, str]:
    """What to do with a policy, and why. The reason is empty where the figures speak for themselves."""
    policies = {each["name"]: each for each in summary["policies"]}
    own, default, cases = policies[name], policies[DEFAULT], summary["cases"]
    if own["crashed"] > default["crashed"]:
        return KEEP, "it crashed"
    if own["with_solution"] < default["with_solution"]:
        return KEEP, "it finds a solution on fewer models"
    if own["solved"] < default["solved"]:
        return KEEP, "it solves fewer models"
    at_limit = own["at_limit"] or {"loss": 0.0, "loss_of_gap": 0.0}
    if at_limit["loss"] > _FAR_WORSE:
        return KEEP, "its solutions at the limit are far worse"
    if not cases or not _acted(own):
        return KEEP if cases and (own["rule_ties"] or _is_default(own)) else NOT_PROVED, ""
    factor, interval = factor_of(deciding(own)) or 1.0, deciding(own)["ci95"]
    if factor < 1:
        return KEEP, "it measured slower" if deciding(own) is own else "it measured worse"
    if (models := summary["instances"]) < FEWEST_CASES:  # further seeds show nothing about further models
        return NOT_PROVED, f"that takes at least {FEWEST_CASES} test models"
    if interval[0] <= 1:
        return NOT_PROVED, "the interval does not lie above 1"
    if own["crashed"] or own["lost_solutions"]:
        return NOT_PROVED, "it crashed" if own["crashed"] else "it lost a solution"
    if deciding(own) is own and own["total_seconds"] > default["total_seconds"]:
        return NOT_PROVED, "it took longer in total"
    if at_limit["loss"] > _WORSE or (deciding(own) is own and at_limit["loss_of_gap"] > _WORSE_OF_GAP):
        return NOT_PROVED, "its solutions at the limit are worse"
    if factor < factor_needed(models):
        enough = next(count for count in itertools.count(models) if factor >= factor_needed(count) or count >= 1000)
        return NOT_PROVED, f"a rare large loss could undo so small a gain, which takes about {enough} models to prove"
    return USE, ""


def verdict(summary: Figures, name: str) -> str:
    """One policy against SCIP's default, and what to do."""
    policies = {each["name"]: each for each in summary["policies"]}
    own, default, cases, instances = policies[name], policies[DEFAULT], summary["cases"], summary["instances"]
    advice, reason = advise(summary, name)
    if not cases:
        ending = "The rule crashed, so keep the default." if advice == KEEP else "Run `dso-branch evaluate`."
        return f"No comparison was completed, so nothing is known about solve time. {ending}"
    if not _acted(own):
        return _idle(own, cases) + _losses(own)
    where = counted(instances, "instance") + (f" ({cases} solves)" if cases > instances else "")
    if "aim" not in own and not timed(summary, own):
        return (
            f"On {where} neither the rule nor SCIP's default finished, so nothing is known about solve time. The mean "
            f"gap left was {own['gap']:.2%} with the rule and {default['gap']:.2%} with the default.{_losses(own)} Run "
            "`dso-branch evaluate` with --objective gap, or with a longer --time-limit."
        )
    if by_time := (aim := deciding(own)) is own:
        text = f"On {where} the rule ran at {own['speedup']:.2f} times the speed of SCIP's default"
    else:
        text = (
            f"On {where} the {_AIMS[summary['objective']][0]} was {aim_text(summary, aim['value'])} with the rule and "
            f"{aim_text(summary, default['aim']['value'])} with SCIP's default, a factor of {aim['factor']:.2f}"
        )
    if aim["ci95"]:
        text += " (95% interval {:.2f} to {:.2f})".format(*aim["ci95"])
    text += {USE: ": use it.", NOT_PROVED: f": not proved, since {reason}.", KEEP: f": {reason}, so keep the default."}[
        advice
    ]
    if by_time and "aim" in own:
        text += " Both always finished, so time decides and not the gap."
    text += _losses(own) + _extremes(summary, own, default) + _parts(own)
    if aim["ci95"] and instances < FEWEST_CASES:
        text += " The result holds for other seeds of these very models, and says little about other models."
    if own["rule_ties"]:
        text += (
            f" SCIP made {counted(own['rule_ties'], 'decision')} at which the formula gave all candidates one score."
        )
    if own["fell_back"]:
        text += f" The safeguard acted in {counted(own['fell_back'], 'solve')}."
    if summary["unsolved"] and by_time:
        text += f" {summary['unsolved']} hit a limit with some policy, which earns that policy no gain there."
    if summary["crashed"]:
        text += f" {summary['crashed']} more crashed with some policy, and are left out."
    return text


def differing_optima(contradictions: Sequence[str], cases: int) -> str:
    return (
        f"The optima differ in {len(contradictions)} of {counted(cases, 'case')}. {contradictions[0]}. The times "
        "do not compare, so keep the default. Look at the model's numerics, or lower numerics/feastol."
    )


def checked_policy(run: Figures) -> Figures | None:
    """The row of a run's rule in its check: the last, unless a renewal has kept the old rule."""
    return run["check"]["policies"][-2 if run.get("renewal") == "kept" else -1] if run["check"] else None


def next_step(run: Figures) -> str:
    """The one command to give after a run's verdict."""
    folder, instance = shlex.quote(run["run"]), shlex.quote(run["instances"][0])
    if run["recommended"]:
        return f"dso-branch solve MODEL --rule {folder}"
    own = checked_policy(run)
    if not own or (_acted(own) and run.get("advice") == NOT_PROVED):
        test_files = [*run["splits"].values()].count("test")
        if own and run["splits"] and (test_files < FEWEST_CASES or test_files <= run["check"]["instances"]):
            return f"dso-branch evaluate {folder} --instance MORE_MODELS --set evaluate.split=all --count 100"
        return f"dso-branch evaluate {folder} --instance {instance} --count 100"
    if run["baseline"] is not None:
        return f"dso-branch report {folder}"
    return f"dso-branch profile --instance {instance}"


def _acted(own: Figures) -> bool:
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


def best_stock(own: Figures) -> str:
    """The name of the rule of SCIP's that a formula's part is measured against."""
    row = deciding(own)["parts"].get("stock", DEFAULT)
    name = parameters_rows(own["name"]).get(row, row)
    return selected(own.get("rule", {}).get("parameters", {})) if name == DEFAULT else str(name)


def _seconds(value: float) -> str:
    return f"{value:,.{min(max(2 - math.floor(math.log10(max(value, 1e-3))), 0), 3)}f} s"


def _extremes(summary: Figures, own: Figures, default: Figures) -> str:
    worst, by_time = deciding(own)["worst"], deciding(own) is own
    ours, theirs = (amount(summary, own, worst[key]) for key in ("value", "default"))
    total = f" In total it took {_seconds(own['total_seconds'])} against {_seconds(default['total_seconds'])}."
    return total * by_time + f" Its worst case was {worst['instance']}, with {ours} against {theirs}."


def _parts(own: Figures) -> str:
    def factor(part: Figures) -> str:
        return f"{factor_of(part):.2f}" + (" ({:.2f} to {:.2f})".format(*part["ci95"]) if part["ci95"] else "")

    carries, parts = own.get("rule", {}).get("parameters", {}), deciding(own).get("parts", {})
    no_formula = f" The rule has no formula: SCIP's own {selected(carries)} branches"
    if not parts:
        whose = "parameters'" if carries else "memory's"
        return "" if own["rule_calls"] else f"{no_formula}, and all is its {whose} doing."
    text = f" Its parameters alone give {factor(parts['parameters'])}." if carries else ""
    if "memory" in parts:
        text += f" Its memory gives {factor(parts['memory'])}{' over those' * bool(carries)}."
    if "formula" not in parts:
        return f"{text}{no_formula}."
    if not own["rule_calls"]:
        return text + " Its formula never decided."
    formula = parts["formula"]
    text += f" Its formula gives {factor(formula)} over {best_stock(own)}, the best of SCIP's own branching rules"
    text += " with that memory" if "memory" in parts else " under those parameters" if carries else " here"
    if formula["ci95"] and formula["ci95"][0] <= 1:
        text += ": the formula does harm" if formula["ci95"][1] < 1 else ", which proves no gain from the formula"
    return text + "."
