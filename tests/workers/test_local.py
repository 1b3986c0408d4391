import subprocess
import sys

GROWING = """
import os, time
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Job

def hold(megabytes):
    os.held = b"x" * megabytes * 10**6
    time.sleep(1.1 * bool(megabytes))
    return os.getpid()

jobs = (Job("a tree", None, hold, (megabytes,)) for megabytes in (0, 0, 400, 0))
with open_pool(1) as pool:
    print(*(done.result for done in pool.run(lambda machine: next(jobs, None))))
"""


def test_a_worker_that_a_large_tree_has_swollen_is_replaced_without_a_word():
    ran = subprocess.run([sys.executable, "-c", GROWING], capture_output=True, text=True, check=True)
    first, *same, last = ran.stdout.split()
    assert same == [first, first] and last != first
    assert not ran.stderr
