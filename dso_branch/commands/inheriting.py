"""What a job takes from the run of a rule that the user names: its files' splits, and its settings."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.instances import twins
from dso_branch.instances.families import FAMILIES
from dso_branch.instances.folders import SEEN, SHORT_HASH, Earlier
from dso_branch.instances.listing import Folder
from dso_branch.runs.run import Run
from dso_branch.settings.loading import SCIP_DEFAULTS, Layer
from dso_branch.solver.rule import RULE_FILE, Origin
from dso_branch.solver.rule_files import Given, load_rule


def remembered(*given: Given) -> Earlier:
    """The splits that files had when these rules were made. One that any of them has seen is no test file."""
    splits: dict[str, str] = {}
    signatures: dict[str, str] = {}
    for rule in given:
        run = Run.of(rule)
        has_rule = not run or (run.folder / RULE_FILE).is_file()
        origin = load_rule(rule).origin if has_rule else Origin()
        known = dict.fromkeys(origin.seen_files or (), SEEN)
        if run:
            known = run.summary.splits | known | run.summary.splits  # in the summary's order, which is by age
        splits |= {key: split for key, split in known.items() if splits.get(key, "test") == "test"}
        signatures |= origin.seen_models or {}
        if run and origin.seen_files and origin.seen_models is None:  # an earlier release kept none
            with suppress(UserError):
                signatures |= _signatures(run.summary.paths, origin.seen_files)
    return Earlier(splits, signatures)


def _signatures(paths: Sequence[str], short_hashes: Sequence[str]) -> dict[str, str]:
    wanted = set(short_hashes)
    found = {}
    for folder in (Folder(Path(path)) for path in paths if path not in FAMILIES):
        for model in folder.models:
            if model.sha256[:SHORT_HASH] in wanted:
                found[model.sha256[:SHORT_HASH]] = twins.as_text(model.signature)
    return found


def inherited(
    run: Run | None, instances: Sequence[str], against_defaults: bool, sections: tuple[str, ...] = ("collect.", "scip.")
) -> Layer:
    """The layer below the user's own. `against_defaults` starts a family from SCIP's defaults, as a folder does."""
    layer = run.hands_on(instances, sections, against_defaults) if run else {}
    return SCIP_DEFAULTS | layer if against_defaults else layer
