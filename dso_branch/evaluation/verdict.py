"""From a comparison's figures to advice in words."""

from dso_branch.evaluation.baselines import DEFAULT
from dso_branch.evaluation.statistics import FEWEST_FOR_PROOF, Figures
from dso_branch.runtime.progress import counted


def recommended(own: Figures) -> bool:
    return bool(_acted(own) and own["ci95"] and own["ci95"][0] > 1 and not own["crashed"])


def verdict(summary: Figures, name: str) -> str:
    """One policy against SCIP's default, and what to do."""
    policies = {each["name"]: each for each in summary["policies"]}
    own, default, cases, instances = policies[name], policies[DEFAULT], summary["cases"], summary["instances"]
    if not cases:
        return "No comparison was completed, so nothing is known about solve time. Keep SCIP's default."
    if not _acted(own):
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
    where = counted(instances, "instance") + (f" ({cases} solves)" if cases > instances else "")
    if not own["solved"] and not default["solved"]:
        return (
            f"On {where} neither the rule nor SCIP's default finished, so nothing is known about solve time. The mean "
            f"gap left was {own['gap']:.2%} with the rule and {default['gap']:.2%} with the default. Run `dso-branch "
            "evaluate` with a longer --time-limit, or raise the SCIP limit that stopped them."
        )
    text = f"On {where} the rule ran at {own['speedup']:.2f} times the speed of SCIP's default"
    if own["ci95"] is None:
        text += ". So few solves are a hint, not a proof: run `dso-branch evaluate` on more before you rely on it."
    else:
        low, high = own["ci95"]
        text += f" (95% interval {low:.2f} to {high:.2f}): "
        unproved = "it is slower" if high < 1 else "it crashed" if own["crashed"] else "no gain is proved"
        text += "use it." if recommended(own) else f"{unproved}, so keep the default."
        if instances < FEWEST_FOR_PROOF:
            text += " The interval covers other seeds for these very models, and says little about other models."
    text += _parts(own)
    if own["rule_ties"]:
        text += (
            f" SCIP made {counted(own['rule_ties'], 'decision')} at which the formula gave all candidates one score."
        )
    if summary["unsolved"]:
        text += f" {summary['unsolved']} hit a limit with some policy, which earns that policy no gain there."
    if summary["crashed"]:
        text += f" {summary['crashed']} more crashed with some policy, and are left out."
    return text


def _acted(own: Figures) -> bool:
    return bool(own["rule_calls"] or own.get("rule", {}).get("parameters"))


def _parts(own: Figures) -> str:
    def factor(part: Figures) -> str:
        return f"{part['speedup']:.2f}" + (" ({:.2f} to {:.2f})".format(*part["ci95"]) if part["ci95"] else "")

    if "parts" not in own:
        return "" if own["rule_calls"] else " The rule has no formula, so that is all its parameters' doing."
    text = f" Its parameters alone give {factor(own['parts']['parameters'])}"
    if not own["rule_calls"]:
        return text + ", and its formula never decided."
    formula = own["parts"]["formula"]
    text += f", and its formula {factor(formula)} on top of them"
    if formula["ci95"] and formula["ci95"][0] <= 1:
        text += ": the formula does harm" if formula["ci95"][1] < 1 else ", which proves no gain from the formula"
    return text + "."
