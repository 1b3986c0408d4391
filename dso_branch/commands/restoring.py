"""`restore`: promotes the policy that the one in use has replaced. That is kept in turn, so a second call undoes it."""

from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.runs import policy
from dso_branch.runs.run import Result, Run
from dso_branch.runtime import storage


def restore(folder: Path) -> Result:
    Run.open(folder)  # taking the lock would make the folder
    with storage.exclusive(folder):
        run = Run.open(folder)
        in_use = run.policy(with_memory=False)
        if not (in_use and in_use.replaces):
            raise UserError(f"{folder} has no earlier rule to bring back. Only `tune` and `train --resume` keep one.")
        run.promote(policy.read(folder, folder / policy.EARLIER_RULES / Path(in_use.replaces).name))
        run.save()
    return run.result()
