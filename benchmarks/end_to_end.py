"""Wall time and peak memory of any dso-branch command, its workers included: `end_to_end train --instance ...`."""

import contextlib
import subprocess
import sys
import time

import psutil


def main() -> None:
    started, peak = time.monotonic(), 0
    process = subprocess.Popen([sys.executable, "-m", "dso_branch", *sys.argv[1:]])
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            peak = max(peak, sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]))
        time.sleep(0.1)
    print(f"\n{time.monotonic() - started:.0f} s; at most {peak / 1e9:.2f} GB resident, summed over all processes.")
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
