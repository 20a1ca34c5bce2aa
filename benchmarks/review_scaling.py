"""How a review that is no tree's grows with its rows and its columns, in time and in memory.

The model is a cheap function, so the CPU seconds are the library's own. Memory is the peak of what
Python and NumPy allocate during a review with `out=`, beyond the data.
"""

import logging
import tempfile
import time
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

import harsanyi as hs

SIZES = [(100, 18), (1000, 18), (100, 180)]


def model(X):
    return np.tanh(X.mean(axis=1)) + X[:, 0] * X[:, 1]


def measure(rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    with tempfile.TemporaryDirectory() as folder:
        tracemalloc.start()
        hs.review(model, X, out=folder, rows="all", n_jobs=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    start = time.process_time()
    run = hs.review(model, X, rows="all", n_jobs=1)
    run.variables(), run.interactions()
    return time.process_time() - start, peak / 2**20


if __name__ == "__main__":
    logging.getLogger("harsanyi").setLevel("ERROR")
    with threadpool_limits(1):
        measure(40, 3)  # which imports
        print(f"{'rows':>7}{'columns':>9}{'CPU s':>8}{'MiB':>7}")
        for size in SIZES:
            print("{:7,}{:9}{:8.1f}{:7.0f}".format(*size, *measure(*size)), flush=True)
