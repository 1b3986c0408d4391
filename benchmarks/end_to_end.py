"""Wall time and peak memory of any dso-branch command, its workers included: `end_to_end train --instance ...`."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable

import psutil


def measured(arguments: list[str], note: Callable[[int], object] = int, quiet: bool = False) -> tuple[float, int]:
    """Seconds, and the most resident bytes. `note` gets each reading."""
    started, peak, sink = time.monotonic(), 0, subprocess.DEVNULL if quiet else None
    process = subprocess.Popen([sys.executable, "-m", "dso_branch", *arguments], stdout=sink, stderr=sink)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            note(resident := sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]))
            peak = max(peak, resident)
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"dso-branch {' '.join(arguments)} ended with {process.returncode}.")
    return time.monotonic() - started, peak


if __name__ == "__main__":
    seconds, size = measured(sys.argv[1:])
    print(f"\n{seconds:.0f} s; at most {size / 1e9:.2f} GB resident, summed over all processes.")
