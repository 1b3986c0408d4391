"""In words, all that one rule does otherwise than another, so that no gain is credited to a part of it."""

from collections.abc import Iterator, Mapping

from dso_branch.solver.parameters import Value
from dso_branch.solver.rule import HINTS, Rule


def differences(old: Rule, new: Rule) -> str:
    return ", ".join(_differences(old, new))


def parameter_words(edit: Mapping[str, Value | None]) -> str:
    """None goes back to SCIP's default."""
    return ", ".join(f"{name} = {'default' if value is None else value}" for name, value in edit.items())


def _differences(old: Rule, new: Rule) -> Iterator[str]:
    if new.formula != old.formula:
        yield f"the formula {new.formula}" if new.formula else "no formula"
    if new.formula:
        yield from (f"{name} = {value}" for name, value in new.deployment if value != getattr(old.deployment, name))
    yield from (HINTS[hint] for hint in new.hints if hint not in old.hints)
    yield from (f"without {HINTS[hint]}" for hint in old.hints if hint not in new.hints)
    names = [
        name for name in {**old.parameters, **new.parameters} if new.parameters.get(name) != old.parameters.get(name)
    ]
    if names:
        yield parameter_words({name: new.parameters.get(name) for name in names})
