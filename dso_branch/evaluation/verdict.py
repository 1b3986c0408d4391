"""From a comparison's figures to advice in words."""

import shlex
from collections.abc import Sequence

from dso_branch.evaluation.baselines import DEFAULT
from dso_branch.evaluation.statistics import FEWEST_FOR_PROOF, Figures
from dso_branch.runtime.progress import counted

_AIMS = {"gap": ("gap", ".3%"), "integral": ("primal-dual integral", ".4g")}
"""Each objective but time, with its name in words and the format of its values."""


def judged(own: Figures) -> Figures:
    """A policy's figures for the objective that it was compared by."""
    return own.get("aim", own)


def recommended(own: Figures) -> bool:
    interval = judged(own)["ci95"]
    return bool(_acted(own) and interval and interval[0] > 1 and not own["crashed"])


def lost(own: Figures) -> bool:
    """Whether it did worse than the default, proved or not."""
    return bool(_acted(own) and (_factor(judged(own)) or 1) < 1)


def timed(summary: Figures, own: Figures) -> bool:
    """Whether its speed-up says anything. If neither it nor the default finished a solve, it is 1 by definition."""
    return bool(own["solved"] or summary["policies"][0]["solved"])


def aim_text(summary: Figures, own: Figures) -> str:
    return format(own["aim"]["value"], _AIMS[summary["objective"]][1])


def verdict(summary: Figures, name: str) -> str:
    """One policy against SCIP's default, and what to do."""
    policies = {each["name"]: each for each in summary["policies"]}
    own, default, cases, instances = policies[name], policies[DEFAULT], summary["cases"], summary["instances"]
    if not cases:
        return "No comparison was completed, so nothing is known about solve time. Keep SCIP's default."
    if not _acted(own):
        return _idle(own, cases)
    where, aim = counted(instances, "instance") + (f" ({cases} solves)" if cases > instances else ""), own.get("aim")
    if not aim and not timed(summary, own):
        return (
            f"On {where} neither the rule nor SCIP's default finished, so nothing is known about solve time. The mean "
            f"gap left was {own['gap']:.2%} with the rule and {default['gap']:.2%} with the default. Run `dso-branch "
            "evaluate` with --objective gap, or with a longer --time-limit."
        )
    if summary["objective"] == "gap" and own["solved"] == default["solved"] == cases:
        return f"On {where} both the rule and SCIP's default always finished, so no gap is left. Use --objective time."
    if aim:
        text = (
            f"On {where} the {_AIMS[summary['objective']][0]} was {aim_text(summary, own)} with the rule and "
            f"{aim_text(summary, default)} with SCIP's default, a factor of {aim['factor']:.2f}"
        )
    else:
        text = f"On {where} the rule ran at {own['speedup']:.2f} times the speed of SCIP's default"
    if (interval := judged(own)["ci95"]) is None:
        text += ". So few solves are a hint, not a proof: run `dso-branch evaluate` on more before you rely on it."
    else:
        text += " (95% interval {:.2f} to {:.2f}): ".format(*interval)
        worse = "it is worse" if aim else "it is slower"
        unproved = worse if interval[1] < 1 else "it crashed" if own["crashed"] else "no gain is proved"
        text += "use it." if recommended(own) else f"{unproved}, so keep the default."
        if instances < FEWEST_FOR_PROOF:
            text += " The interval covers other seeds for these very models, and says little about other models."
    text += _parts(own)
    if own["rule_ties"]:
        text += (
            f" SCIP made {counted(own['rule_ties'], 'decision')} at which the formula gave all candidates one score."
        )
    if summary["unsolved"] and not aim:
        text += f" {summary['unsolved']} hit a limit with some policy, which earns that policy no gain there."
    if summary["crashed"]:
        text += f" {summary['crashed']} more crashed with some policy, and are left out."
    return text


def differing_optima(contradictions: Sequence[str], cases: int) -> str:
    return (
        f"The optima differ in {len(contradictions)} of {counted(cases, 'case')}. {contradictions[0]}. The times "
        "do not compare, so keep the default. Look at the model's numerics, or lower numerics/feastol."
    )


def next_step(run: Figures) -> str:
    """The one command to give after a run's verdict."""
    folder, instance = shlex.quote(run["run"]), shlex.quote(run["instances"][0])
    if run["recommended"]:
        return f"dso-branch solve MODEL --rule {folder}"
    own = run["check"] and run["check"]["policies"][-1]
    if not own or (_acted(own) and not lost(own) and not run["check"]["contradictions"]):
        return f"dso-branch evaluate {folder} --instance {instance} --seeds 3"
    if "parameter_race" in run:
        return f"dso-branch report {folder}"
    return f"dso-branch profile --instance {instance}"


def _acted(own: Figures) -> bool:
    return bool(own["rule_calls"] or own.get("rule", {}).get("parameters"))


def _idle(own: Figures, cases: int) -> str:
    if own["rule_ties"]:
        return (
            f"The formula gave every candidate the same score at all {own['rule_ties']} of its decisions, so "
            "SCIP's own rule made them. Keep the default, or train a rule on these models."
        )
    if own.get("rule", {"formula": ""})["formula"] is None:
        return "The rule has no formula and changes no parameter: it is SCIP's default. Keep that."
    if stopped := cases - own["solved"]:
        return (
            f"The rule was never called: {counted(stopped, 'solve')} of {cases} hit a limit before SCIP branched, "
            "so nothing is known about its speed. Run `dso-branch evaluate` with a longer --time-limit."
        )
    return "The rule was never called: SCIP did not branch on these instances, so no rule can help there."


def _factor(figures: Figures) -> float | None:
    return figures.get("factor", figures.get("speedup"))


def _parts(own: Figures) -> str:
    def factor(part: Figures) -> str:
        return f"{_factor(part):.2f}" + (" ({:.2f} to {:.2f})".format(*part["ci95"]) if part["ci95"] else "")

    if not (parts := judged(own).get("parts")):
        return "" if own["rule_calls"] else " The rule has no formula, so that is all its parameters' doing."
    text = f" Its parameters alone give {factor(parts['parameters'])}"
    if not own["rule_calls"]:
        return text + ", and its formula never decided."
    formula = parts["formula"]
    text += f", and its formula {factor(formula)} on top of them"
    if formula["ci95"] and formula["ci95"][0] <= 1:
        text += ": the formula does harm" if formula["ci95"][1] < 1 else ", which proves no gain from the formula"
    return text + "."
