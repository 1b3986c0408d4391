"""A rule with its memory, its safeguard's thresholds and its check: stored as one, and promoted by one rename.

The rule's file holds the thresholds, and names its memory and its check. Those lie in `policies/` under the hashes of
their contents, and never change. So whoever reads `rule.json` gets a whole policy, whenever a writer stops.
"""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from dso_branch.errors import NewerFormat, UserError
from dso_branch.evaluation.roles import Figures, row_named
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log, notice_once
from dso_branch.solver.memory.solves import MEMORY_FILE, Memory
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import POLICIES, Attachments, memory_file, memory_in, read_rule

EARLIER_RULES = "earlier-rules"


@dataclass(frozen=True)
class Policy:
    """Two policies are equal if they solve alike."""

    rule: Rule
    """With the run's memory, even if it makes no use of it: a later `tune` may."""
    check: Figures | None = field(default=None, compare=False)
    """A comparison, with the name of the rule's `row` and the `sizes` of the models of that time."""
    replaces: str | None = field(default=None, compare=False)
    """The file in `earlier-rules/` that `restore` brings back."""


def read(run: Path, path: Path, with_memory: bool = True) -> Policy:
    """From a run's `rule.json`, or from one of its earlier rules."""
    rule, attached = read_rule(path)
    file = memory_file(path, attached)
    if with_memory and (rule.uses_memory or file.exists()):
        rule = replace(rule, memory=memory_in(file))
    check = _read_check(run / POLICIES / attached.check) if attached.check else None
    return Policy(rule, check if is_check_of(rule, check) else None, attached.replaces)


def is_check_of(rule: Rule, check: Figures | None) -> bool:
    """It is not, once the user has edited the rule's file."""
    return check is not None and row_named(check, check["row"]).get("rule") == rule.definition


def promote(run: Path, new: Policy, old: Policy | None) -> None:
    """Puts `new` in the place of `old`, which is kept if it has a verdict and would solve in another way."""
    replaces = old.replaces if old else None
    retires = old and old.rule.origin.verdict and (old != new or old.rule.origin.advice != new.rule.origin.advice)
    if old and retires:
        replaces = _retire(run, old)
    attached = Attachments(
        memory=_store_memory(run, new.rule.memory), check=_store_check(run, new.check), replaces=replaces
    )
    if new.rule.memory:
        # This copy is for those who take the rule elsewhere. It is written first, so a full disk changes nothing.
        with storage.atomic_file(run / MEMORY_FILE) as copy:
            copy.write(new.rule.memory.data)
            copy.flush()
            new.rule.save(run / RULE_FILE, attached.model_dump())
    else:
        new.rule.save(run / RULE_FILE, attached.model_dump())
        (run / MEMORY_FILE).unlink(missing_ok=True)

    # A solve that has just read the old rule may still ask for its memory.
    in_reach = {attached.memory, _memory_name(old.rule.memory) if old and old.rule.memory else None}
    for path in (run / POLICIES).glob("*.npz"):
        if path.name not in in_reach:
            path.unlink()
    if retires:
        log.info("The earlier rule is kept in %s, and `dso-branch restore` brings it back.", run / EARLIER_RULES)


def _retire(run: Path, policy: Policy) -> str:
    """An earlier rule has its memory beside it, and can be given wherever a rule can."""
    attached = Attachments(check=_store_check(run, policy.check))
    name = storage.key_of([policy.rule.key, policy.rule.origin.verdict, attached.check])[:8]
    path = run / EARLIER_RULES / f"{name}.json"
    if policy.rule.memory:
        policy.rule.memory.save(path.with_suffix(".npz"))
    policy.rule.save(path, attached.model_dump())
    return path.name


def _memory_name(memory: Memory) -> str:
    return f"{hashlib.sha256(memory.data).hexdigest()[:16]}.npz"


def _store_memory(run: Path, memory: Memory | None) -> str | None:
    if memory is None:
        return None
    name = _memory_name(memory)
    memory.save(run / POLICIES / name)
    return name


def _store_check(run: Path, check: Figures | None) -> str | None:
    if check is None:
        return None
    name = f"{storage.key_of(check)}.json"
    storage.write_document(run / POLICIES / name, "evaluation", check)
    return name


def _read_check(path: Path) -> Figures | None:
    """A rule's file may have been copied without it."""
    try:
        return storage.read_document(path, "evaluation") if path.exists() else None
    except NewerFormat:
        raise
    except UserError as error:
        notice_once(f"{error} The rule keeps its verdict, without the figures of its check.")
        return None
