"""What a renewal's check says of the rule in use. Replacing it or switching it off takes the proof of every verdict."""

from dataclasses import dataclass

from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.results import rows_of
from dso_branch.evaluation.roles import Entrant, Figures, Role, row_of
from dso_branch.evaluation.statistics import refutes, summarise
from dso_branch.evaluation.verdict import deciding, factor_of, interval_text, measurement, weigh
from dso_branch.instances.folders import FEWEST_CASES
from dso_branch.solver.advice import KEEP, NOT_PROVED, USE
from dso_branch.solver.rule import Advice


@dataclass(frozen=True)
class Decision:
    role: Role
    """Of the rule that is in use from now on."""
    advice: Advice
    verdict: str


def decide(check: Figures, advice_so_far: Advice | None) -> Decision:
    old = row_of(check, Role.IN_USE)
    new = row_of(check, Role.CANDIDATE)
    is_better, comparison = _new_against_old(check)
    if is_better and new["advice"] != KEEP:
        reason = f"The new rule replaces the old one. {comparison}"
        return Decision(Role.CANDIDATE, new["advice"], f"{reason} {new['verdict']}")
    if new["advice"] == USE and old["advice"] != USE and KEEP in (old["advice"], advice_so_far):
        reason = "The new rule replaces the old one, which lost to SCIP's default."
        return Decision(Role.CANDIDATE, USE, f"{reason} {new['verdict']}")

    if advice_so_far != KEEP and _has_lost(check):
        reason = "The old rule stays, but is no longer applied, since it lost to SCIP's default."
        return Decision(Role.IN_USE, KEEP, f"{reason} {comparison} {old['verdict']}")
    advice = USE if old["advice"] == USE else advice_so_far or NOT_PROVED
    text = f"The old rule stays. {comparison}"
    if advice == old["advice"]:
        text += f" {old['verdict']}"
    elif check["cases"]:
        text += f" {measurement(check, old)}. That is too little to change its earlier verdict: {advice}."
    return Decision(Role.IN_USE, advice, text)


def _new_against_old(check: Figures) -> tuple[bool, str]:
    summary = _head_to_head(check, Role.CANDIDATE, Role.IN_USE)
    if not summary["cases"]:
        return False, "No comparison was completed."
    new = row_of(summary, Role.CANDIDATE)
    advice, reason = weigh(summary, new)
    aim = deciding(new)
    text = f"The new rule measured {factor_of(aim) or 1:.2f} times as good as the old one{interval_text(aim)}"
    return advice == USE, f"{text}." if advice == USE else f"{text}, and is not proved better: {reason}."


def _has_lost(check: Figures) -> bool:
    """Whether SCIP's default is proved better than the rule in use. A wrong optimum needs no second case."""
    old = row_of(check, Role.IN_USE)
    for row in rows_of(check):
        if any(refutes(other, row.outcomes[old["name"]]) for other in row.outcomes.values()):
            return True
    if old["crashed"] - row_of(check, Role.DEFAULT)["crashed"] >= FEWEST_CASES:
        return True
    summary = _head_to_head(check, Role.DEFAULT, Role.IN_USE)
    return bool(summary["cases"]) and weigh(summary, row_of(summary, Role.CANDIDATE))[0] == USE


def _head_to_head(check: Figures, challenger: Role, holder: Role) -> Figures:
    """Two of its rows, as a candidate and the default."""
    entrants = [
        Entrant(row_of(check, holder)["name"], Role.DEFAULT),
        Entrant(row_of(check, challenger)["name"], Role.CANDIDATE),
    ]
    return summarise(rows_of(check), entrants, OBJECTIVES[check["objective"]])
