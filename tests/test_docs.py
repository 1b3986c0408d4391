from benchmarks import from_nothing, series
from benchmarks.solve_time import published, rule_key
from benchmarks.solve_time_figures import DOCS, benchmarks_page
from dso_branch.solver.rule_files import load_rule, shipped_names
from scripts.write_reference import pages


def test_the_reference_pages_match_the_definitions():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run `python scripts/write_reference.py`"


def test_the_solve_times_are_those_of_the_stored_solves_and_of_todays_rules():
    assert (DOCS / "benchmarks.md").read_text("utf-8") == benchmarks_page(), "run benchmarks.solve_time_figures"
    timed = {(solve["policy"], solve["rule"]) for solves in published().values() for solve in solves}
    shipped = {(name, rule_key(load_rule(name))) for name in shipped_names()}
    assert {pair for pair in timed if pair[0] in shipped_names()} == shipped
    for name, solves in published(series.TABLE).items():
        assert {solve["rule"] for solve in solves} == {"", rule_key(load_rule(series.RULES / f"{name}.json"))}
    for name, solves in published(from_nothing.TABLE).items():
        learnt = {(policy, rule_key(load_rule(path))) for policy, path in from_nothing.policies(name).items()}
        assert {(solve["policy"], solve["rule"]) for solve in solves if solve["rule"]} == learnt
