import re
import tomllib
from dataclasses import replace

import dso_branch
from benchmarks import formula_part, from_nothing, series, shipped_rules, solve_time_figures
from benchmarks.solve_time import published, rule_key
from benchmarks.solve_time_figures import DOCS
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule, shipped_names
from dso_branch.steps import parameters, running
from dso_branch.tuning import changes
from scripts.write_reference import pages
from tests.support.simulation import World
from tests.support.small_runs import TINY


def test_the_reference_pages_match_the_definitions():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run `python scripts/write_reference.py`"


def test_the_solve_times_are_those_of_the_stored_solves_and_of_todays_rules():
    for path, text in solve_time_figures.pages().items():
        assert path.read_text("utf-8") == text, "run benchmarks.solve_time_figures"
    shipped = {name: rule_key(load_rule(name)) for name in shipped_names()}
    timed = {(solve["policy"], solve["rule"]) for solves in published().values() for solve in solves}
    for name, solves in published(shipped_rules.TABLE).items():
        timed |= {(name.split()[0], solve["rule"]) for solve in solves if solve["rule"]}
    assert all(shipped[name] == key for name, key in timed if name in shipped)
    timed |= {("", solve["rule"]) for solves in published(from_nothing.TABLE).values() for solve in solves}
    assert {*shipped.values()} <= {key for _, key in timed}
    for benchmark in (series, formula_part):
        for name, solves in published(benchmark.TABLE).items():
            assert {solve["rule"] for solve in solves} == {"", rule_key(load_rule(benchmark.RULES / f"{name}.json"))}
    for name, solves in published(from_nothing.TABLE).items():
        learnt = {(policy, rule_key(load_rule(path))) for policy, path in from_nothing.policies(name).items()}
        assert {(solve["policy"], solve["rule"]) for solve in solves if solve["rule"]} == learnt


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in (*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"
    assert all(f"docs/{page.name}" in (DOCS.parent / "README.md").read_text("utf-8") for page in DOCS.glob("*.md"))


def test_the_install_for_solving_asks_for_the_same_releases_as_the_whole():
    whole = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {*(DOCS.parent / "requirements-solve.txt").read_text().splitlines()[1:]} < {*whole}


def test_the_example_of_a_change_runs():
    (code,) = re.findall(r"```python\n(def depth_first.*?)```", (DOCS / "architecture.md").read_text("utf-8"), re.S)
    exec(code, names := dict(vars(changes)))
    world = World(lambda rule: 2 if rule.parameters else 10)
    winner = world.race(Rule(), [names["depth_first"]], 500).incumbent
    assert Rule.from_definition(winner.definition).parameters == {"nodeselection/dfs/stdpriority": 1_000_000}


def test_the_example_of_a_step_needs_only_its_row_and_stays_finished_until_what_it_reads_changes(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(class Counted.*?)```", (DOCS / "architecture.md").read_text("utf-8"), re.S)
    exec(code, names := dict(vars(parameters)))
    calls = []
    step = replace(names["STEP"], run=lambda job: calls.append(job) or names["count_nodes"](job))
    monkeypatch.setattr(running, "STEPS", [step, *running.STEPS])

    def tuned(**more):
        settings = TINY | {"jobs": 1, "tune.seconds": 1, "trial_solves": 0} | more
        return dso_branch.tune("slack", "cauctions", as_is=True, out=tmp_path, settings=settings)

    first = tuned()
    assert first["default_nodes"] > 0 and "nodes" in first["plan"]["planned"]
    assert tuned(trial_solves=1)["check"]["cases"] and len(calls) == 1
    assert tuned(**{"tune.size": "easy"})["default_nodes"] and len(calls) == 2
