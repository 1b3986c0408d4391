"""What a job takes from the run of a rule that the user names: its files' splits, and its settings."""

from collections.abc import Sequence

from dso_branch.instances.folders import SEEN
from dso_branch.jobs.runs import Run
from dso_branch.settings.loading import SCIP_DEFAULTS, Layer
from dso_branch.solver.rule import RULE_FILE
from dso_branch.solver.rule_files import Given, load_rule


def remembered(*given: Given) -> dict[str, str]:
    """The splits that files had when these rules were made. One that any of them has seen is no test file."""
    found: dict[str, str] = {}
    for each in given:
        run = Run.of(each)
        own = dict(run.summary.splits if run else {})
        if not run or (run.folder / RULE_FILE).is_file():
            own = dict.fromkeys(load_rule(each).origin.seen_files or (), SEEN) | own
        found |= {key: split for key, split in own.items() if found.get(key, "test") == "test"}
    return found


def inherited(
    run: Run | None, instances: Sequence[str], against_defaults: bool, sections: tuple[str, ...] = ("collect.", "scip.")
) -> Layer:
    """The layer below the user's own. `against_defaults` starts a family from SCIP's defaults, as a folder does."""
    own = run.hands_on(instances, sections, against_defaults) if run else {}
    return SCIP_DEFAULTS | own if against_defaults else own
