"""Puts the job's policy in use, with its verdict. After a renewal, that may be the old rule with its new check."""

from pydantic import BaseModel

from dso_branch.evaluation import renewal
from dso_branch.evaluation.results import read_results
from dso_branch.evaluation.roles import Entrant, Figures, Role, row_named
from dso_branch.evaluation.verdict import deciding, factor_of
from dso_branch.runs.policy import Policy
from dso_branch.solver import stock
from dso_branch.solver.advice import USE
from dso_branch.solver.rule import Advice, Rule
from dso_branch.steps import check
from dso_branch.steps.job import Job
from dso_branch.steps.step import Step
from dso_branch.steps.tuning import Raced

_NOT_TUNED = (
    "Tuning could compare nothing, so the rule is not tuned. Either SCIP solves these models without branching, "
    "or the budget had room for too few solves: then give it more time. "
)
_NEEDS_RECORDING = "Each window was solved with the solutions of those before it, so record your solves. "


class Promoted(BaseModel):
    renewal: str | None = None
    """What a renewal did with the rule in use: `kept` or `replaced`."""


def promote(job: Job) -> Promoted:
    """A rule that was not raced may go without a check, and one that is taken as it is then keeps its verdict."""
    rule = check.candidate(job)
    policy = Policy(rule)
    outcome = None
    if job.run.result_of(check.Checked).checked:
        figures = read_results(job.run.folder / check.FOLDER)
        figures["sizes"] = rule.safeguard.model_dump(mode="json") if rule.safeguard else {}
        entrants = check.entrants(job, rule)
        if job.order.command == "renew":
            policy, outcome = _renewed(job, figures, entrants)
        else:
            policy = _judged(job, figures, entrants)
    job.run.promote(policy)
    if last_tune := job.run.summary.last_tune:
        last_tune.left_in_use = policy.rule.key
    return Promoted(renewal=outcome)


def _judged(job: Job, figures: Figures, entrants: list[Entrant]) -> Policy:
    candidate = _with_role(entrants, Role.CANDIDATE)
    row = row_named(figures, candidate.name)
    rule = _with_verdict(candidate.rule, row["advice"], _preface(job, candidate.rule) + row["verdict"])
    for entrant in entrants:
        is_settings_file = entrant.rule.parameters == rule.origin.stock_parameters
        was_solved = any(row["name"] == entrant.name for row in figures["policies"])
        if is_settings_file and was_solved and not (entrant.rule.formula or entrant.rule.hints):
            measured = row_named(figures, entrant.name)
            if (factor_of(deciding(measured)) or 1) < 1 or measured["lost_solutions"]:
                rule = rule.noting(stock_parameters={})
    return Policy(rule, figures | {"row": candidate.name})


def _renewed(job: Job, figures: Figures, entrants: list[Entrant]) -> tuple[Policy, str]:
    """The rule is promoted exactly as it was checked, and so with the memory that it had there."""
    old = _with_role(entrants, Role.IN_USE).rule
    new = _with_role(entrants, Role.CANDIDATE).rule
    decision = renewal.decide(figures, old.origin.advice)
    winner = _with_role(entrants, decision.role)
    rule = _with_verdict(winner.rule, decision.advice, decision.verdict)
    rule = rule.noting(seen_files=new.origin.seen_files, seen_models=new.origin.seen_models)
    outcome = "replaced" if decision.role == Role.CANDIDATE else "kept"
    return Policy(rule, figures | {"row": winner.name}), outcome


def _with_role(entrants: list[Entrant], role: Role) -> Entrant:
    return next(entrant for entrant in entrants if entrant.role == role)


def _with_verdict(rule: Rule, advice: Advice, verdict: str) -> Rule:
    return rule.noting(verdict=verdict, recommended=advice == USE, advice=advice, caveat=None)


def _preface(job: Job, rule: Rule) -> str:
    """What the verdict has to say first."""
    return _about_race(job, rule) + _NEEDS_RECORDING * (job.is_rolling and rule.uses_memory)


def _about_race(job: Job, rule: Rule) -> str:
    race = job.run.result_of(Raced).tuning
    if race and not check.is_tuned(job):
        return _NOT_TUNED
    if race and race.compared and job.contenders()[0].formula and not rule.formula:
        return f"No formula beat {stock.title(stock.selected(rule.parameters))} in the race, so that branches. "
    return ""


STEP = Step(name="promotion", title="putting the rule in use", result=Promoted, run=promote, reads=check.STEP.reads)
