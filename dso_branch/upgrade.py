"""Turns what an earlier release stored into today's form, as it is opened. No other code knows the earlier formats."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Plain = dict[str, Any]

_GONE: dict[str, Plain] = {
    "": {"trial_seconds": 60},
    "language.": {"prune_features": True, "min_length": 3, "prior_width": 16},
    "agent.": {"clip": 0.2, "entropy_weight": 0.05, "entropy_decay": 0.9},
    "reward.": {"rejection": True, "cache": True},
    "genetic.": {"population": 256, "children": 1024, "restart_after": 40, "replay_size": 32, "replay_weight": 0.05},
    "search.": {"validate_every": 5, "validate_top": 16, "checkpoint_every": 100, "simplify": True},
    "practice.": {"heats": 40, "field": 12, "nodes": None, "iterations": 2},
    "tune.": {"formulas": 10, "measure": "auto"},
}
"""Settings, each with the default that it had."""
_DEFAULT_RULE = {"formula": None, "candidates": "fractional", "max_depth": 15, "max_nodes": -1, "first_child": "auto"}
ONCE_IN_EVERY_RULE = {"lookahead": 0, "lookahead_depth": 0}
"""Records hold only a hash of their rule, which has to go on covering these."""
_LOOKAHEAD_CAVEAT = (
    "This rule's lookahead has become a shortlist, and its verdict is older than that. "
    "`dso-branch tune RULE --as-is` checks it again."
)


def document(kind: str, content: Plain, version: int, path: Path) -> Plain:
    """Takes it through each of the `STEPS` that came after its `version`."""
    for reached, step in sorted(STEPS.get(kind, {}).items()):
        if version < reached:
            content = step(content, path)
    return content


def settings(layer: Plain, version: int) -> tuple[Plain, Plain]:
    """By dotted name. Also those that are gone and were not at their default."""
    lookahead = layer.get("rule.lookahead")
    layer = {name: value for name, value in layer.items() if name.removeprefix("rule.") not in ONCE_IN_EVERY_RULE}
    if isinstance(lookahead, int) and lookahead > 1:
        layer["rule.shortlist"] = lookahead
    if version >= 3:
        return layer, {}
    gone = {section + name: usual for section, own in _GONE.items() for name, usual in own.items()}
    left_out = {"tune.scip": False, "tune.memory": False, "objective": "time", "practice.enabled": False}
    kept = {name: value for name, value in layer.items() if name not in gone}
    if "tune.enabled" in layer:
        kept = left_out | kept
    return kept, {name: layer[name] for name, usual in gone.items() if layer.get(name, usual) != usual}


def _without_lookahead(content: Any, as_shortlist: bool = True) -> Any:
    """Of every rule in it. A solve that looked ahead does not go `as_shortlist`, and so stands for no rule of today."""
    if isinstance(content, list):
        return [_without_lookahead(item, as_shortlist) for item in content]
    if not isinstance(content, dict):
        return content
    found = {name: _without_lookahead(value, as_shortlist) for name, value in content.items()}
    if "formula" not in found or (found.get("lookahead", 0) > 1 and not as_shortlist):
        return found
    found.pop("lookahead_depth", None)
    if (length := found.pop("lookahead", 0)) > 1:
        found["shortlist"] = length
    return found


def _solves_without_lookahead(content: Plain, path: Path) -> Plain:
    return dict(_without_lookahead(content, as_shortlist=False))


def _rule_4(content: Plain, path: Path) -> Plain:
    new = dict(_without_lookahead(content))
    if "shortlist" in new and "shortlist" not in content and isinstance(origin := new.get("origin"), dict):
        new["origin"] = origin | {"caveat": _LOOKAHEAD_CAVEAT if origin.get("verdict") else None}
    return new


def batches(folder: Path) -> Iterator[Plain]:
    """The solves of an unfinished race or of a practice, as a history has them but for their key and machine."""
    for path in [] if (folder / "choice.json").exists() else sorted(folder.glob("heats/*.json")):
        with suppress(LookupError, TypeError, ValueError):
            old = json.loads(path.read_bytes())
            solves = [each | {"root": old["root"], "cap": each["outcome"]["seconds"]} for each in old["laps"]]
            rules = [_without_lookahead(rule, as_shortlist=False) or _DEFAULT_RULE for rule in old["entrants"]]
            yield {"case": old["case"], "instance": old["instance"], "rules": rules, "solves": solves}


def _factor(before: str, verdict: str) -> float:
    found = re.search(rf"(?:{before}) (\d+\.\d+)", verdict)
    return float(found[1]) if found else 1.0


def _advised(entries: Plain) -> Plain:
    """There were two outcomes, and the measured factor stood only in the verdict's text."""
    if entries.get("recommended") is None:
        return entries
    text = str(entries.get("verdict"))
    lost = _factor("ran at|a factor of", text) < 1 or "optima differ" in text or "it crashed" in text
    return {"advice": "use it" if entries["recommended"] else "keep the default" if lost else "not proved"} | entries


def _rule_3(content: Plain, path: Path) -> Plain:
    if not isinstance(origin := content.get("origin"), dict):
        return content
    lost = _factor("parameters alone give", str(origin.get("verdict"))) < 1
    return content | {"origin": ({"stock_parameters": {}} if lost else {}) | _advised(origin)}


def _evaluation_3(content: Plain, path: Path) -> Plain:
    def total(name: str) -> float:
        return sum(solve["seconds"] for solve in content["solves"] if solve["policy"] == name)

    policies = [{"total_seconds": total(each["name"])} | _advised(each) for each in content["policies"]]
    return {"objective": "time"} | content | {"policies": policies}


def _solve_4(content: Plain, path: Path) -> Plain:
    """There was no safeguard. A solve in which one might have acted gets a policy that no rule has today."""
    policy, limit = content["policy"], min(content["time_limit"], content["scip"].get("limits/time", 1e20))
    sections = {name.partition("/")[0] for name in policy["parameters"]}
    ours = policy["rule"] or sections - {"branching", "limits"}
    if ours and ("heuristics" in sections or content["outcome"]["seconds"] > 0.2 * limit):
        policy = {"safeguard": False} | policy
    return content | {"users_limit": content["time_limit"], "policy": policy}


def _run_4(old: Plain, path: Path) -> Plain:
    folder = path.parent
    new = _advised(old) | {"started_from": None, "check": old.get("check") and _evaluation_3(old["check"], path)}
    plan = old.get("plan")
    new["plan"] = plan and {"budget": plan["budget"], "began": plan.get("after", plan.get("began"))}
    first, search, tuning = old.get("collected_under"), old.get("search") or {}, old.get("tuning")
    if first:
        new |= {"parameter_race": first | {"rule": {"formula": None, "parameters": first["parameters"]}}}
    else:  # that of a `tune` began with its formula
        new["parameter_race"], tuning = None, tuning and tuning | {"first_race": old.get("parameter_race")}
    new["collected_under"] = first["parameters"] if first else {}
    if "verdict" in old and old["kind"] == "training" and not old.get("chosen_samples"):
        new["few_samples"] = search.get("train_samples", 0)
    chosen, finished = old.get("rule"), ["parameters"] * bool(first) + ["collection"] * bool(old.get("chosen_samples"))
    finished += ["search"] * bool(search.get("stopped_by") and (folder / "finalists.json").exists())
    if "verdict" in old:
        finished += ["collection", "search", "practice", "tuning", "safeguard", "check"]
    elif old.get("stage") in ("tuning", "trial"):
        finished.append("practice")
        for file in sorted(folder.glob("tuning/????????/choice.json"), key=lambda file: file.stat().st_mtime):
            if not file.with_name("rule.json").exists():  # its check was under way
                choice = json.loads(file.read_bytes())
                chosen, tuning, finished = choice["rule"], choice["stages"], [*finished, "tuning"]
    new["tuning"] = tuning and {"compared": True} | tuning | {"rule": chosen}
    return new | {
        "upgraded": True,
        "finished": finished,
        "stage": "check" if old.get("stage") == "trial" else old.get("stage"),
    }


_PART = re.compile(r"(.*), (without memory|parameters and memory|parameters)(?: only| with ([\w-]+))?", re.S)


def roles(names: list[str], judged: Collection[str]) -> list[Plain]:
    """Of a comparison's rows, which had only their names. The `judged` ones are those with a verdict."""
    found: list[Plain] = []
    for name in names:
        row: Plain = {"role": "baseline", "part_of": None, "branching": None}
        if (part := _PART.fullmatch(name)) and part[1] in judged:
            row |= {"role": part[2], "part_of": part[1]}
            row["branching"] = None if part[2] == "without memory" else part[3] or "relpscost"
        elif name in judged:
            row["role"] = "in use" if name == "old rule" and "new rule" in judged else "candidate"
        elif name == "root":
            row["role"] = "ceiling"
        else:
            row |= {"role": "default" if name == "relpscost" else "baseline", "branching": name}
        found.append(row)
    return found


def _evaluation_4(content: Plain, path: Path) -> Plain:
    rows = _without_lookahead(content["policies"])
    for row in rows:
        for parts in (row.get("parts", {}), row.get("aim", {}).get("parts", {})):
            if "formula" in parts:  # at first it had only one rival
                parts.setdefault("stock", f"{row['name']}, parameters only")
    found = roles([row["name"] for row in rows], [row["name"] for row in rows if "verdict" in row or "rule" in row])
    whole = {"cases": content["cases"], "capped": 0, "undecided": 0}
    policies = [row | role | whole for row, role in zip(rows, found, strict=True)]
    return content | {"policies": policies, "divided": content["cases"]}


def _run_5(old: Plain, path: Path) -> Plain:
    old = _without_lookahead(old)
    new = old | {"started_from": None}  # that was a hash with the lookahead in it
    if old.get("check"):
        check = _evaluation_4(old["check"], path)
        # A renewal that was under way had forgotten what the one before it did.
        rows = [row for row in check["policies"] if row.get("rule") == old.get("rule")] or check["policies"]
        was_kept = old.get("renewal") == "kept"
        measured = (old.get("calibration") or {}).get("rule") if was_kept else old.get("rule")
        sizes = (measured or {}).get("safeguard") or {}
        new["check"] = check | {"row": rows[0 if was_kept else -1]["name"], "sizes": sizes}
    if "check" in old.get("finished", ()):
        new["finished"] = [*old["finished"], "promotion", "accuracy"]
    if {"collection", "search"} & {*old.get("finished", ()), old.get("stage")}:  # its samples are strong branching's
        new["finished"] = [*new.get("finished", ()), "teacher"]
    if plan := old.get("plan"):
        new["plan"] = plan | {"reserved": ["check"]} if plan["budget"] else {"began": plan["began"]}
    if old.get("inputs") or old.get("renewal") or old["kind"] == "tuning":
        settings = {}
        if old.get("baseline") is not None:
            settings = {"scip.*": None} | {f"scip.{name}": value for name, value in old["baseline"].items()}
        if old.get("check") and old["check"]["objective"] != "time":
            settings |= {"objective": old["check"]["objective"], "tune.time_limit": old["check"]["time_limit"] or None}
        models = {"instances": old["instances"], "paths": old.get("paths", [])}
        new["last_tune"] = models | {"settings": settings, "renews": bool(old.get("renewal"))}
    return new


STEPS: dict[str, dict[int, Callable[[Plain, Path], Plain]]] = {
    "rule": {3: _rule_3, 4: _rule_4},
    "history": {2: _solves_without_lookahead},
    "evaluation": {3: _evaluation_3, 4: _evaluation_4},
    "solve": {4: _solve_4, 5: _solves_without_lookahead},
    "run": {4: _run_4, 5: _run_5},
}
"""For each kind of document, the function that leads to a version from all since the step before it."""
