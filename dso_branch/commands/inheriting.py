"""What a job takes from the run of a rule that the user names: its files' splits, and its settings."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dso_branch.data.source import Source, splits_of
from dso_branch.errors import UserError
from dso_branch.instances import twins
from dso_branch.instances.folders import SEEN, SHORT_HASH, Earlier, all_files
from dso_branch.instances.sources import is_family
from dso_branch.runs.run import Run
from dso_branch.settings.loading import SCIP_DEFAULTS, Layer
from dso_branch.solver.rule import RULE_FILE, Origin
from dso_branch.solver.rule_files import Given, load_rule

_MOST_SIGNATURES = 2000
"""Every solve reads the rule's file, so that must stay small."""


def remembered(*given: Given) -> Earlier:
    """The splits that files had when these rules were made. One that any of them has seen is no test file."""
    splits, signatures = dict[str, str](), dict[str, str]()
    for each in given:
        run = Run.of(each)
        origin = load_rule(each).origin if not run or (run.folder / RULE_FILE).is_file() else Origin()
        own = dict.fromkeys(origin.seen_files or (), SEEN) | (run.summary.splits if run else {})
        splits |= {key: split for key, split in own.items() if splits.get(key, "test") == "test"}
        signatures |= origin.seen_models or {}
        if run and origin.seen_files and origin.seen_models is None:  # an earlier release kept none
            with suppress(UserError):
                signatures |= _signatures(run.summary.paths, origin.seen_files)
    return Earlier(splits, signatures)


def seen(sources: Sequence[Source]) -> dict[str, Any]:
    """The entries of a rule's origin from which `remembered` reads."""
    files = sorted(key for key, split in splits_of(sources).items() if split != "test")
    signatures = {key: own for source in sources for key, own in source.earlier.signatures.items()}
    signatures |= _signatures([source.given for source in sources], files)
    return {"seen_files": files, "seen_models": dict([*signatures.items()][-_MOST_SIGNATURES:])}


def _signatures(instances: Sequence[str], short_hashes: Sequence[str]) -> dict[str, str]:
    wanted, earlier = set(short_hashes), Earlier(dict.fromkeys(short_hashes, SEEN))
    found = {}
    for folder in (Path(each) for each in instances if not is_family(each)):
        for key, path in all_files(folder, earlier).files.items():
            if key[:SHORT_HASH] in wanted:
                found[key[:SHORT_HASH]] = twins.as_text(twins.signature(key, path))
    return found


def inherited(
    run: Run | None, instances: Sequence[str], against_defaults: bool, sections: tuple[str, ...] = ("collect.", "scip.")
) -> Layer:
    """The layer below the user's own. `against_defaults` starts a family from SCIP's defaults, as a folder does."""
    own = run.hands_on(instances, sections, against_defaults) if run else {}
    return SCIP_DEFAULTS | own if against_defaults else own
