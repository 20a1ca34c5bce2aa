"""The driver's peak memory for 1,000 and 10,000 Census rows through MLP-8, with two workers.

Each size runs in a fresh process. Needs Linux or macOS.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import census_network

import harsanyi as hs


def peak():
    """In MiB."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def measure(count):
    make_game, X = census_network()
    with tempfile.TemporaryDirectory() as folder:
        before = peak()
        run = hs.explain_many(make_game, X[:count], out=folder, n_jobs=2)
        assert run.finished == count
        explained, start = peak(), time.process_time()
        run.concepts()
        seconds = time.process_time() - start
        hs.report(run, Path(folder, "report.html"))
    print(f"{count:>7,}{before:12.0f}{explained:12.0f}{peak():12.0f}{seconds:16.1f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(int(sys.argv[1]))
    else:
        print(
            f"{'rows':>7}{'MiB before':>12}{'after run':>12}{'after page':>12}{'views, CPU s':>16}"
        )
        sys.stdout.flush()
        for count in (1000, 10_000):
            subprocess.run([sys.executable, __file__, str(count)], check=True)
