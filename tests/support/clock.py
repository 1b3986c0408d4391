"""A job's clock that goes by its solves, so that a step gets as many of them on a busy machine as on an idle one."""

from unittest import mock

from dso_branch.runs.run import Run

SECONDS_PER_SOLVE = 4.0
"""Far more than a test's solves take, so that the limits which SCIP gets on the wall clock are generous."""


def counting_solves():
    def seconds(run):
        stored = [*run.folder.glob("history/*.json"), *run.folder.glob("check/solves/*.json")]
        return SECONDS_PER_SOLVE * len(stored)

    return mock.patch.object(Run, "seconds", property(seconds))


def time_for(solves):
    return round(SECONDS_PER_SOLVE * solves)
